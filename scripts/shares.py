"""Each model's time in training, prediction and ONNX Runtime, and how much of it is not the network's own layers."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from rsyolo import YOLO
from rsyolo.data import Dataset
from rsyolo.nn import Network, Stage
from scripts.peers import timed

_SIZE, _PICTURES = 640, 4


@contextmanager
def inside(network: Network, seconds: list[float]) -> Iterator[None]:
    """Note the time of each layer, and of the backward pass. A head's layers are its `_predict`."""

    def watch(owner: Any, name: str) -> Any:
        work = getattr(owner, name)

        def watched(*arguments: Any, **options: Any) -> Any:
            timed(lambda: None)  # so that a GPU's earlier work is not counted
            took, result = timed(work, *arguments, **options)
            seconds.append(took)
            return result

        return patch.object(owner, name, watched)

    with ExitStack() as stack:
        stack.enter_context(watch(torch.Tensor, "backward"))
        for layer in network.model:
            stack.enter_context(watch(layer, "_predict" if isinstance(layer, Stage) else "forward"))
        yield


def _training_step(model: YOLO, **options: Any) -> tuple[float, float]:
    """The seconds for a picture of the second step, from the end of the first, and the share outside the layers."""
    stamps: list[float] = []
    layers: list[float] = []
    with ExitStack() as stack, suppress(StopIteration):

        def stamp(trainer: Any) -> None:
            stamps.append(timed(lambda: None) and time.perf_counter())
            if len(stamps) > 1:
                raise StopIteration
            stack.enter_context(inside(trainer.model, layers))

        model.add_callback("on_train_batch_end", stamp)
        model.train(**options)
    step = stamps[1] - stamps[0]
    return step / model.trainer.batch_size, 1 - sum(layers) / step


def shares(folder: Path, data: str, models: str) -> None:
    """At 640 px with default options, on the dataset's pictures. Trained weights give a real load of detections."""
    files = [picture.path for picture in Dataset(data).split("val").pictures[:_PICTURES]]
    print(
        "| Model | Training, ms a picture | Outside | Prediction, ms | Outside | ONNX Runtime, ms |\n"
        + "|---" * 6
        + "|"
    )
    for name in models.split(","):
        model, layers = YOLO(name), list[float]()
        graph = YOLO(model.export(imgsz=_SIZE, project=folder))
        times = []
        for one in (model, graph):
            one(files[0], imgsz=_SIZE, rect=False)
            assert model.predictor
            with inside(model.predictor.runtime.network, layers):  # type: ignore[attr-defined]
                times.append([timed(one, file, imgsz=_SIZE, rect=False)[0] for file in files])
        step, outside = _training_step(model, data=data, imgsz=_SIZE, plots=False, project=folder)
        cells = [f"{step * 1e3:,.0f}", f"{outside:.0%}", f"{np.mean(times[0]) * 1e3:.0f}"]
        cells += [f"{1 - sum(layers) / sum(times[0]):.0%}", f"{np.mean(times[1]) * 1e3:.0f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
