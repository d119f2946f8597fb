"""The tools that rsyolo is compared with, and the clock."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import ultralytics

from rsyolo.engine.hardware import keep_freed_memory
from rsyolo.labels import Annotation


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **options)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def as_a_peer(work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Without rsyolo's setting of the allocator: with the highest thresholds that glibc reaches by itself."""
    keep_freed_memory(64 << 20, 32 << 20)
    try:
        return work(*arguments, **options)
    finally:
        keep_freed_memory()


def keep_threads() -> None:
    """Stock lowers PyTorch's threads whenever it chooses a device. From now on it sets the number that is in use."""
    ultralytics.utils.torch_utils.NUM_THREADS = torch.get_num_threads()


class Slicers:
    """SAHI and supervision around stock weights, at confidence 0.25, in tiles that overlap by a fifth."""

    def __init__(self, weights: str, tile: int = 640) -> None:
        from sahi import AutoDetectionModel

        keep_threads()
        self.tile, self.stock = tile, ultralytics.YOLO(weights)
        self.wrapped = AutoDetectionModel.from_pretrained("ultralytics", model_path=weights, confidence_threshold=0.25)

    def sahi(self, rgb: np.ndarray, batch: int = 1) -> Annotation:
        from sahi.predict import get_sliced_prediction

        sizes: dict[str, Any] = {"slice_height": self.tile, "slice_width": self.tile, "batch_size": batch}
        sizes |= {"overlap_height_ratio": 0.2, "overlap_width_ratio": 0.2, "perform_standard_pred": False, "verbose": 0}
        found: Any = get_sliced_prediction(rgb, self.wrapped, **sizes).object_prediction_list
        corners = [one.mask.segmentation[0][:8] for one in found]
        return Annotation.of(corners, [one.category.id for one in found], scores=[one.score.value for one in found])

    def supervision(self, rgb: np.ndarray, batch: int = 1) -> Annotation:
        import supervision

        def detect(tiles: Any) -> Any:
            found = [supervision.Detections.from_ultralytics(result) for result in self.stock(tiles)]
            return found if batch > 1 else found[0]

        slicer = supervision.InferenceSlicer(detect, slice_wh=self.tile, overlap_wh=self.tile // 5, batch_size=batch)
        found: Any = slicer(np.ascontiguousarray(rgb[..., ::-1]))
        corners = found.data.get("xyxyxyxy", ())
        return Annotation.of(corners, found.class_id, scores=found.confidence)
