import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from rsyolo.boxes import to_corners
from rsyolo.labels import REGION, Annotation, ClassNames, annotation_of, read_dota, read_dota_detections
from rsyolo.metrics import THRESHOLDS, match_scene, score
from rsyolo.metrics.confusion import confusion_matrix
from tests.oracles import polygon_iou, random_boxes
from tests.painted import corners_of

# The DOTA devkit's own output for these files: AP50 by 11 points and by area, and then AP75.
OFFICIAL = {
    "harbor": (0.676437, 0.685845, 0.463065, 0.460529),
    "large-vehicle": (0.876430, 0.907175, 0.638198, 0.674630),
    "ship": (0.429752, 0.436246, 0.319253, 0.295198),
    "small-vehicle": (0.875804, 0.936779, 0.410186, 0.398371),
}


def squares(*xs):
    return [corners_of(x, 0, 10, 10, 0) for x in xs]


def test_the_official_figures(real_data):
    folder, names = real_data / "dota-scoring", ClassNames(None)
    found = read_dota_detections(sorted(folder.glob("detections/*")), names)
    scenes = [
        match_scene(*map(annotation_of, (read_dota(path, names), found[path.stem])))
        for path in sorted(folder.glob("labelTxt/*"))
    ]
    classes = score(scenes, names.names).as_dict()["classes"]
    for name, expected in OFFICIAL.items():
        ours = [classes[name][figure] for figure in ("AP50_voc07", "AP50", "AP75_voc07", "AP75")]
        assert ours == pytest.approx(expected, abs=0.002)


def test_a_case_on_paper():
    truth = Annotation.of(squares(0, 20, 40, 60), [0, 0, 0, 0], [False, False, False, True])
    # Right, a second of the same object, a difficult object, right.
    found = Annotation.of(squares(0, 1, 60, 20), [0] * 4, scores=[0.9, 0.8, 0.7, 0.6])
    scores = score([match_scene(truth, found)], ["ship", "plane"])
    assert scores.mean("AP50") == pytest.approx(1 / 3 + 1 / 3 * 2 / 3)
    assert scores.mean("AP50_voc07") == pytest.approx((4 + 3 * 2 / 3) / 11)
    assert (scores.confidence, scores.mean("F1")) == pytest.approx((0.6, 2 / 3))
    assert scores.as_dict()["classes"]["plane"]["AP50"] is None


def test_an_iou_of_exactly_the_threshold_is_not_enough():
    truth, found = (Annotation.of([[0, 0, width, 0, width, 7, 0, 7]], [0]) for width in (10, 5))
    assert score([match_scene(truth, found)], ["a"]).mean("AP50") == 0


def test_a_region_to_ignore_counts_neither_way():
    truth = Annotation.of([*squares(0), corners_of(100, 0, 80, 80, 0)], [0, REGION])
    found = Annotation.of(squares(100, 0), [0, 0], scores=[0.9, 0.5])
    assert score([match_scene(truth, found)], ["a"]).mean("AP50") == 1


def test_no_detections_score_zero():
    assert score([match_scene(Annotation.of(squares(0), [0]), Annotation.of())], ["a"]).results_dict["fitness"] == 0


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_verdicts_are_those_of_a_loop_over_detections(seed):
    rng, corners = np.random.default_rng(seed), to_corners(random_boxes(12, 60, seed, (15, 40))).numpy()
    truth = Annotation.of(corners, rng.integers(2, size=12), rng.random(12) < 0.2)
    copies = rng.integers(12, size=30)
    jittered = corners[copies] + rng.normal(0, 1.5, (30, 4, 2))
    found = Annotation.of(jittered, truth.classes[copies], scores=np.sort(rng.random(30))[::-1])
    ious = [[polygon_iou(shapely.Polygon(p), shapely.Polygon(q)) for q in truth.corners] for p in found.corners]
    ious = np.array(ious) * (found.classes[:, None] == truth.classes)
    for verdicts, threshold in zip(match_scene(truth, found).verdicts.T, THRESHOLDS, strict=True):
        taken = set()
        for verdict, row in zip(verdicts, ious, strict=True):
            best = row.argmax()
            if row[best] <= threshold:
                assert verdict == 0
            else:
                assert verdict == (-1 if truth.difficult[best] else int(best not in taken))
                taken.add(best)


def test_sizes_angles_counts_and_confusion_on_paper():
    small, large, long = corners_of(0, 0, 20, 20, 0), corners_of(300, 0, 100, 100, 0), corners_of(600, 0, 90, 30, 2.33)
    first = match_scene(
        Annotation.of([small, large, long], [0, 0, 1]),
        Annotation.of(
            [small, large, corners_of(600, 0, 90, 30, 2.33 + np.radians(4))], [1, 0, 1], scores=[0.9, 0.8, 0.7]
        ),
    )
    second = match_scene(Annotation.of([large], [0]), Annotation.of())
    content = score([first, second], ["a", "b"]).as_dict()
    assert [content["classes"]["a"][f"AP50_{size}"] for size in ("small", "medium", "large")] == [0, None, 0.5]
    assert content["classes"]["b"]["AP50_medium"] == 1  # its false detection is small
    assert (content["confidence"], content["angle_error"]) == pytest.approx((0.7, 4))
    assert (content["count_error"], content["count_bias"], content["classes"]["a"]["count_error"]) == (0.5, -0.5, 1)
    assert confusion_matrix([first, second], 2, 0.5).tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 0]]
