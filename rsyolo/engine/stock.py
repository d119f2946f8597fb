"""Stock Ultralytics weights, made to keep our contract."""

from pathlib import Path

from torch import Tensor, nn
from ultralytics.nn.tasks import guess_model_task, torch_safe_load

from rsyolo.engine.checkpoint import Card
from rsyolo.errors import UserError
from rsyolo.imagery import Framing, Radiometry


class StockNetwork(nn.Module):
    """A stock `obb` or `detect` model that gives only its decoded candidates."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)[0]


def load_stock(path: Path) -> tuple[StockNetwork, Card]:
    """Read without running any code from the file. The name of one of Ultralytics' own weights downloads them."""
    try:
        content, _ = torch_safe_load(str(path), safe_only=True)
        model = (content.get("ema") or content["model"]).float().eval()
    except (FileNotFoundError, ConnectionError):
        raise UserError(f"{path}: no such file, and it could not be downloaded.") from None
    except (OSError, TypeError, KeyError, AttributeError, RuntimeError) as error:
        raise UserError(f"{path}: this is neither a whole rsyolo checkpoint nor stock weights.") from error
    task, head = guess_model_task(model), type(model.model[-1]).__name__
    if task not in ("obb", "detect") or not head.startswith(("OBB", "Detect")):
        raise UserError(f"{path} is a stock {task} model with a {head} head. rsyolo runs YOLO obb and detect weights.")
    model.end2end = False  # An NMS-free head caps its detections; its dense twin does not.
    multiple = max(int(model.stride.max()), 32)
    imgsz = content.get("train_args", {}).get("imgsz", 640)
    size = max(imgsz) if isinstance(imgsz, list) else imgsz
    # Stock records no picture sizes. What is much larger than its input is tiled at native resolution.
    framing = Framing(size, size // 5, resize_up_to=max(min(3 * size, 2048), 1.5 * size)).adjusted(
        None, None, None, multiple
    )
    radiometry = Radiometry(model.yaml.get("channels", 3))
    return StockNetwork(model).eval(), Card(list(model.names.values()), framing, radiometry, task == "obb", multiple)
