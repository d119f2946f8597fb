"""What prediction writes, over one call or many."""

import csv
import gc
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest

from rsyolo import YOLO, drawing, lettering
from rsyolo.engine import predictor
from rsyolo.errors import UserError
from tests.painted import paint_patchwork, write_raster

SCENE = paint_patchwork(2)[0]
PICTURES = [SCENE[:96, :96, ::-1], SCENE[96:, 96:, ::-1]]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ultralytics.cfg.TESTS_RUNNING", False)  # or it keeps runs beside its own package
    return YOLO(Path(__file__).parents[1] / "fixtures" / "format-1.pt")


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_calls_share_a_folder_and_overwrite_nothing(model):
    found = sum(len(model(picture, save=True, save_as="coco")[0]) for picture in PICTURES)
    assert sorted(map(str, Path("runs/obb").glob("*/*.jpg"))) == [
        str(Path("runs/obb/predict", name)) for name in ("image0-2.jpg", "image0.jpg")
    ]
    assert len(json.loads(Path("runs/obb/predict/detections.json").read_text())["annotations"]) == found


def test_a_file_that_comes_again_or_a_folder_named_again_starts_a_new_run(model):
    cv2.imwrite("a.png", PICTURES[0])

    def folders(**options):
        return [Path(model("a.png", save=True, **options)[0].save_dir).name for _ in range(2)]

    assert folders() == ["predict", "predict-2"]
    assert folders(name="b") == ["b", "b-2"]
    assert folders(name="c", exist_ok=True) == ["c", "c"]
    assert [file.name for file in Path("runs/obb/c").glob("*.jpg")] == ["a.jpg"]


def test_tracking_one_frame_a_call_gives_one_table(model):
    counts = [len(model.track(PICTURES[0], False, True, save_as="csv")[0]) for _ in range(3)]
    assert [row["frame"] for row in table("runs/obb/track/frames.csv")] == sorted("123" * counts[0])


def test_a_dropped_frame_or_a_file_that_changes_costs_a_tracking_loop_nothing(model):
    options = {"persist": True, "save_as": "csv", "name": "camera", "exist_ok": True}
    model.track(PICTURES[0], **options)
    with pytest.raises(UserError):
        model.track(None, **options)
    model.track(PICTURES[0], **options)
    assert {row["frame"] for row in table("runs/obb/camera/frames.csv")} == {"1", "2"}
    cv2.imwrite("latest.png", PICTURES[0])
    for _ in range(2):
        model.track("latest.png", **options)
    assert len(list(Path("runs/obb/camera").glob("latest*.csv"))) == 2


def test_a_call_inside_a_running_stream_leaves_that_whole(model):
    for _ in model(iter(PICTURES * 2), stream=True, save=True):
        model(PICTURES[0], save=True)
    assert cv2.VideoCapture("runs/obb/predict/frames0.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 4
    assert len(list(Path("runs/obb/predict-2").glob("*.jpg"))) == 4


def test_resuming_applies_a_callback_once_and_doubles_no_crops(model):
    def shift(predictor):
        predictor.results[0].obb.data[:, 0] += 10

    cv2.imwrite("a.png", PICTURES[0])
    model.add_callback("on_predict_postprocess_end", shift)
    first, *later = (model("a.png", save_crop=True, **more)[0] for more in ({}, {"resume": True}, {"exist_ok": True}))
    assert all(result.obb.data.equal(first.obb.data) for result in later)
    assert len(list(Path("runs").glob("**/a*_*.jpg"))) == len(first)


def test_crops_of_one_name_are_all_kept(model):
    results = model([*PICTURES, *PICTURES])
    for result in results:
        result.save_crop("crops")
    assert len(list(Path("crops").glob("*/*.jpg"))) == sum(map(len, results)) > 4


def test_a_stream_that_is_stopped_keeps_what_was_found(model):
    results = model(iter(PICTURES * 9), stream=True, save_as="coco", save=True)
    found = len(next(results)) + len(next(results))
    results.close()
    assert len(json.loads(Path("runs/obb/predict/detections.json").read_text())["annotations"]) == found
    assert cv2.VideoCapture("runs/obb/predict/frames0.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 2


def test_a_video_that_could_not_be_written_is_an_error(model):
    Path("runs/obb/predict/frames0.mp4").mkdir(parents=True)
    with pytest.raises(UserError, match=r"frames0\.mp4 could not be written whole"):
        model(iter(PICTURES), save=True, save_as="coco", exist_ok=True)
    found = Path("runs/obb/predict/detections.json").read_text()
    assert len(json.loads(found)["images"]) == 2
    Path("broken.mp4").write_text("no video")
    with pytest.raises(UserError, match="cannot be opened"):
        model("broken.mp4", save_as="coco", exist_ok=True)
    assert Path("runs/obb/predict/detections.json").read_text() == found


def test_the_users_own_list_of_classes_is_safe(model, tmp_path):
    Path("own/labels").mkdir(parents=True)
    Path("own/labels/classes.txt").write_text("mine")
    cv2.imwrite("own/a.png", PICTURES[0])
    model("own/a.png", save_as="yolo", project=tmp_path, name="own", exist_ok=True)
    assert Path("own/labels/classes.txt").read_text() == "mine"


def test_what_a_callback_removes_is_not_saved(model):
    def keep_one(predictor):
        predictor.results[0] = predictor.results[0][:1]

    assert len(model(PICTURES[0])[0]) > 1
    model.add_callback("on_predict_postprocess_end", keep_one)
    model(PICTURES[0], save_as="csv")
    assert len(table("runs/obb/predict/image0.csv")) == 1


def test_stocks_way_to_pair_results_with_their_frames(model):
    def pair(predictor):
        _, frames, _ = predictor.batch
        predictor.results = zip(predictor.results, frames, strict=True)

    model.add_callback("on_predict_batch_end", pair)
    for (result, frame), picture in zip(model(PICTURES), PICTURES, strict=True):
        assert len(result)
        assert np.array_equal(frame, picture)


def test_renamed_classes_reach_results_and_checkpoints_and_stay_text(model):
    model.model.names = {0: "=1+1", 1: "=2+2"}
    (result,) = model(PICTURES[0])
    assert {row["name"][:2] for row in csv.DictReader(result.to_csv().splitlines())} == {"'="}
    model.names[1] = "boat"
    model.save("a.pt")
    assert YOLO("a.pt").names == {0: "=1+1", 1: "boat"}
    model.model.names = {0: "one"}
    with pytest.raises(UserError, match="has 2 classes"):
        model(PICTURES[0])


def test_show_draws_each_frame_and_boxes_can_be_left_out(model, monkeypatch):
    shown = []
    monkeypatch.setattr(predictor, "check_imshow", lambda warn: True)
    monkeypatch.setattr(cv2, "imshow", lambda _, pixels: shown.append(pixels))
    for name in ("namedWindow", "waitKey"):
        monkeypatch.setattr(cv2, name, lambda *_: None)
    (result,), _ = (model(PICTURES[0], show=True, show_boxes=boxes) for boxes in (True, False))
    assert [np.array_equal(pixels, PICTURES[0]) for pixels in shown] == [False, True]
    assert np.array_equal(result.plot(pil=True, boxes=False), PICTURES[0][..., ::-1])


def test_a_name_is_drawn_in_its_own_letters_or_else_as_its_number():
    assert not np.array_equal(lettering.lettered("судно", 1), lettering.lettered("катер", 1))
    assert drawing.legible(["ship", "судно", "\U0010fff0"]) == ["ship", "судно", "class 2"]


def test_a_scenes_url_gives_its_map_layer_and_leaves_no_copy(model, tmp_path):
    class Site(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/camera.jpg":
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
                self.end_headers()
                frame = cv2.imencode(".jpg", PICTURES[0])[1].tobytes()
                header = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
                self.wfile.write((header.encode() + frame + b"\r\n") * 8)
            elif self.headers["Authorization"] == "Basic Ym9iOnBAc3M=":  # bob:p@ss
                super().do_GET()
            else:
                self.send_error(401)

    write_raster(tmp_path / "my scene.tif", SCENE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site = f"http://bob:p%40ss@127.0.0.1:{server.server_port}"
        (result,) = model(f"{site}/my scene.tif?key=secret", save=True)
        with pytest.raises(UserError, match=r"^other\.png could not be fetched: File not found\.$"):
            model(f"{site}/other.png?key=secret")
        assert len(model(f"{site}/camera.jpg")) > 1
        server.shutdown()
    layer = json.loads(Path("runs/obb/predict/my scene.geojson").read_text())
    assert layer == json.loads(json.dumps(model("my scene.tif")[0].to_geojson()))
    copy = Path(result.path)
    del result
    gc.collect()
    assert not copy.exists()
