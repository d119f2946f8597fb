import csv

import cv2
import numpy as np
import pytest

from rsyolo import YOLO, cli
from rsyolo.errors import UserError
from tests.painted import corners_of, fill

COLOURS = {"warm": (230, 150, 50), "cool": (50, 150, 230)}


def frames(count=10):
    """BGR frames of two bars that move, one along the top and one along the bottom."""
    ground = np.random.default_rng(0).integers(40, 110, (96, 96, 3), dtype=np.uint8)
    for number in range(count):
        pixels = ground.copy()
        fill(pixels, corners_of(25 + 2 * number, 25, 26, 10, 0.4), COLOURS["warm"])
        fill(pixels, corners_of(70 - 2 * number, 70, 26, 10, 2.0), COLOURS["cool"])
        yield pixels[..., ::-1].copy()


def test_a_video_gives_a_table_with_frames_and_track_ids(trained, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "drone.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (96, 96))
    for frame in frames():
        video.write(frame)
    video.release()
    cli.run(["track", f"model={trained}", f"source={tmp_path / 'drone.avi'}", "save_as=csv", f"project={tmp_path}"])
    rows = list(csv.DictReader((tmp_path / "track/drone.csv").read_text().splitlines()))
    tracks = {name: [row for row in rows if row["class"] == name] for name in COLOURS}
    for own in tracks.values():
        assert [int(row["frame"]) for row in own] == list(range(1, 11))
    assert sorted(sorted({row["track_id"] for row in own}) for own in tracks.values()) == [["1"], ["2"]]
    assert cv2.VideoCapture(str(tmp_path / "track/drone.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 10


@pytest.mark.parametrize("tracker", [None, "bytetrack.yaml", "botsort.yaml"])
def test_tracks_persist_from_call_to_call_and_keep_the_detected_boxes(trained, tracker):
    model, seen = YOLO(trained), set()
    for frame in frames():
        (tracked,), (found,) = model.track(frame, persist=True, tracker=tracker), model(frame)
        seen |= set(zip(tracked.obb.id.tolist(), tracked.obb.cls.tolist(), strict=True))
        assert sorted(tracked.obb.xywhr.tolist()) == sorted(found.obb.xywhr.tolist())
    assert len(seen) == len({number for number, _ in seen}) == 2
    assert tracked.summary()[0]["track_id"] == tracked.obb.id[0]
    assert len(model.track(np.zeros_like(frame), persist=True, tracker=tracker)[0]) == 0
    assert model(frame)[0].obb.id is None


def test_a_tracker_that_would_download_a_model_or_is_missing_is_refused(trained, tmp_path):
    (tmp_path / "reid.yaml").write_text("tracker_type: botsort\nwith_reid: true\nmodel: auto")
    for name, message in ((tmp_path / "reid.yaml", "with_reid does not apply"), ("bytetrak.yaml", "Did you mean")):
        with pytest.raises(UserError, match=message):
            YOLO(trained).track(frames(), tracker=name)
