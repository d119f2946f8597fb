import csv
import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from ultralytics import solutions
from ultralytics.trackers.track import TRACKER_MAP

from rsyolo import YOLO, cli
from rsyolo.boxes import canonical
from rsyolo.engine.results import SceneResults
from rsyolo.engine.tracking import Tracker
from rsyolo.errors import UserError
from rsyolo.imagery import ArrayImage
from rsyolo.scene import Detections
from tests.oracles import box
from tests.painted import corners_of, fill

MODEL = Path(__file__).parents[1] / "fixtures" / "format-1.pt"
COLOURS = {"warm": (230, 150, 50), "cool": (50, 150, 230)}


def frames(count=10):
    """BGR frames of two bars that move, one along the top and one along the bottom."""
    ground = np.random.default_rng(0).integers(40, 110, (96, 96, 3), dtype=np.uint8)
    for number in range(count):
        pixels = ground.copy()
        fill(pixels, corners_of(25 + 2 * number, 25, 26, 10, 0.4), COLOURS["warm"])
        fill(pixels, corners_of(70 - 2 * number, 70, 26, 10, 2.0), COLOURS["cool"])
        yield pixels[..., ::-1].copy()


def test_a_video_gives_a_table_with_frames_and_track_ids(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "drone.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (96, 96))
    for frame in frames():
        video.write(frame)
    video.release()
    cli.run(["track", f"model={MODEL}", f"source={tmp_path / 'drone.avi'}", "save_as=csv", f"project={tmp_path}"])
    rows = list(csv.DictReader((tmp_path / "track/drone.csv").read_text().splitlines()))
    tracks = {name: [row for row in rows if row["class"] == name] for name in COLOURS}
    for own in tracks.values():
        assert [int(row["frame"]) for row in own] == list(range(1, 11))
    assert sorted(sorted({row["track_id"] for row in own}) for own in tracks.values()) == [["1"], ["2"]]
    assert cv2.VideoCapture(str(tmp_path / "track/drone.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 10


@pytest.mark.parametrize("tracker", [None, "bytetrack.yaml", "botsort.yaml"])
def test_tracks_persist_from_call_to_call_and_keep_the_detected_boxes(tracker):
    model, seen = YOLO(MODEL), set()
    for frame in frames():
        (tracked,), (found,) = model.track(frame, persist=True, tracker=tracker), model(frame)
        seen |= set(zip(tracked.obb.id.tolist(), tracked.obb.cls.tolist(), strict=True))
        assert sorted(tracked.obb.xywhr.tolist()) == sorted(found.obb.xywhr.tolist())
    assert len(seen) == len({number for number, _ in seen}) == 2
    assert tracked.summary()[0]["track_id"] == tracked.obb.id[0]
    assert len(model.track(np.zeros_like(frame), persist=True, tracker=tracker)[0]) == 0
    assert model(frame)[0].obb.id is None


def test_a_tracker_that_would_download_a_model_or_is_missing_is_refused(tmp_path):
    (tmp_path / "reid.yaml").write_text("tracker_type: botsort\nwith_reid: true\nmodel: auto")
    for name, message in ((tmp_path / "reid.yaml", "with_reid does not apply"), ("bytetrak.yaml", "Did you mean")):
        with pytest.raises(UserError, match=message):
            YOLO(MODEL).track(frames(), tracker=name)


def followed(tracker, boxes_at, count=8):
    """The ids that `tracker` gives in each frame to the (N, 5) `boxes_at` its number."""
    ground, follow = ArrayImage(np.zeros((256, 256, 3), np.uint8)), Tracker(tracker)
    for number in range(count):
        boxes = canonical(boxes_at(number))
        found = Detections(boxes, torch.full((len(boxes),), 0.9), torch.zeros(len(boxes), dtype=torch.long))
        yield sorted(follow(SceneResults(ground, found, ["ship"], True, 0)).track_ids() or [])


@pytest.mark.parametrize("tracker", [None, *(f"{name}.yaml" for name in TRACKER_MAP)])
@pytest.mark.parametrize("degrees", [0, 45, 90, 134, 250])
def test_a_ship_keeps_its_track_whichever_way_it_heads(tracker, degrees):
    x, y = 6 * math.cos(math.radians(degrees)), 6 * math.sin(math.radians(degrees))
    ids = followed(tracker, lambda n: box(128 + n * x, 128 + n * y, 50, 8, degrees=degrees + 2 * (n % 2)))
    assert list(ids) == [[1]] * 8


def test_each_of_a_row_of_slanting_ships_gets_a_track():
    row = torch.cat([box(100 + 6 * n, 150 - 6 * n, 70, 8, degrees=45) for n in range(6)])
    assert list(followed(None, lambda _: row)) == [[1, 2, 3, 4, 5, 6]] * 8


def test_stocks_object_counter_counts_the_bar_that_crosses_its_line():
    counter = solutions.ObjectCounter(model=str(MODEL), region=[(34, 0), (34, 48)], imgsz=96, iou=0.3, verbose=False)
    last = [counter(frame) for frame in frames()][-1]
    assert (last.in_count + last.out_count, last.total_tracks) == (1, 2)
