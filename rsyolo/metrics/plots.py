"""Pictures that show where a score was lost."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from rsyolo.drawing import close_up, colour, legible, new_figure, save_figure, save_picture, sheet
from rsyolo.imagery import Image
from rsyolo.metrics.match import Matches
from rsyolo.metrics.scores import Scores

_CROPS = 36


def plot_curves(path: Path, scores: Scores) -> None:
    figure, (axes,) = new_figure(1, width=8)
    for index, curve in scores.curves.items():
        # Only the corners of the envelope, since a curve can have a million points.
        recall, corners = np.unique(curve.recall, return_index=True)
        points = np.r_[0, recall, recall[-1:]], np.r_[curve.envelope[:1], curve.envelope[corners], 0]
        label = f" {scores.names[index]} {scores.figures[index]['AP50']:.3f}"
        axes.step(*points, where="pre", label=label, color=np.divide(colour(index), 300))
    title = f"Precision and recall at IoU 0.5: AP50 {scores.mean('AP50'):.3f}"
    axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", ncols=1 + len(scores.curves) // 25)
    save_figure(path, figure)


def plot_confusion(path: Path, matrix: np.ndarray, scores: Scores) -> None:
    used = matrix.any(0) | matrix.any(1)
    matrix, names = matrix[used][:, used], np.array([*scores.names.values(), "background"])[used]
    side = min(4 + 0.4 * len(names), 24)
    figure, (axes,) = new_figure(1, width=side + 0.5, height=side)
    shares = matrix / matrix.sum(0).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(matrix):
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", color=ink, fontsize="small")
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(title=f"Counts at confidence {scores.confidence:.2f}", xlabel="true", ylabel="detected")
    save_figure(path, figure)


def draw_errors(folder: Path, scenes: Sequence[Matches], scores: Scores, open_scene: Callable[[int], Image]) -> None:
    """Sheets of the most confident false detections, and of misses from all through the split."""
    false = [(n, row) for n, s in enumerate(scenes) for row in np.flatnonzero(s.false(scores.confidence))[:_CROPS]]
    false = sorted(false, key=lambda pair: -scenes[pair[0]].found.scores[pair[1]])[:_CROPS]
    missed = [(n, row) for n, s in enumerate(scenes) for row in np.flatnonzero(s.missed(scores.confidence))]
    missed = [missed[k] for k in np.linspace(0, len(missed) - 1, min(len(missed), _CROPS)).astype(int)]
    wanted = {"false_detections.jpg": false, "misses.jpg": missed}
    crops, names = {}, legible(list(scores.names.values()))
    for number in sorted({number for pairs in wanted.values() for number, _ in pairs}):
        image, scene = open_scene(number), scenes[number]  # each scene is decoded once
        confident = scene.found[scene.found.scores >= scores.confidence]
        for row in (row for n, row in false if n == number):
            caption = f"{names[scene.found.classes[row]]} {scene.found.scores[row]:.2f}"
            crops["false_detections.jpg", number, row] = close_up(
                image, scene.found.corners[row], scene.objects, caption
            )
        for row in (row for n, row in missed if n == number):
            caption = names[scene.objects.classes[row]]
            crops["misses.jpg", number, row] = close_up(image, scene.objects.corners[row], confident, caption)
    for name, pairs in wanted.items():
        (folder / name).unlink(missing_ok=True)
        if pairs:
            save_picture(folder / name, sheet([crops[name, *pair] for pair in pairs]))
