"""Every model must learn. These take minutes each: run them with `pytest -m slow -s`."""

import pytest

from rsyolo import YOLO
from rsyolo.catalog import CFG
from tests.painted import write_bars

pytestmark = pytest.mark.slow

# AP50 and AP75 on the bars.
FLOORS = {"rs-retina-obb": (0.95, 0.80)}
USUAL_FLOORS = (0.90, 0.60)


@pytest.mark.parametrize("family", sorted(path.stem for path in (CFG / "models").glob("*.yaml")))
def test_rotated_bars_from_scratch(family, tmp_path):
    data = write_bars(tmp_path / "bars", train=160, val=60, size=192)
    scores = YOLO(f"{family}-n.yaml").train(
        data=data, imgsz=192, epochs=60 if family == "rs-yolov5" else 20, batch=8, pretrained=False, project=tmp_path
    )
    assert scores.mean("AP50") >= FLOORS.get(family, USUAL_FLOORS)[0]
    assert scores.mean("AP75") >= FLOORS.get(family, USUAL_FLOORS)[1]
