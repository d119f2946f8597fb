"""Trains models and stock peers under one protocol, scores them all with `rsyolo val`, and writes the table.

python -m scripts.compare rs-yolo-obb-n yolo11n-obb data=nwpu-vhr10-obb.yaml out=DIR imgsz=640 epochs=150

  ablations=True   also train each model's variants in scripts/ablations.yaml
  holdout=True     leave val unseen: train on four fifths of train, and score on the rest
  key=value        any other option goes to every model's training

The last weights are scored. Run it again to go on: finished runs are kept, and an unfinished one is resumed.
"""

import hashlib
import json
import multiprocessing
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}

import yaml

from rsyolo.arguments import parse_arguments
from rsyolo.catalog import find_config, find_model, is_ours
from rsyolo.errors import UserError
from rsyolo.files import read_json, read_text, read_yaml, write_text

ABLATIONS = Path(__file__).with_name("ablations.yaml")


def variants(model: str, out: Path) -> list[str]:
    """Write the ablations of `model`, and give their names at its scale."""
    path, scale = find_model(model)
    names = []
    for label, edits in read_yaml(ABLATIONS).get(path.stem, {}).items():
        text = read_text(path)
        for old, new in edits.items():
            if old not in text:
                raise UserError(f'{ABLATIONS}: {path.name} has no "{old}" for {label} to replace.')
            text = text.replace(old, new)
        write_text(copy := out / "models" / f"{path.stem}.{label}.yaml", text)
        names.append(str(copy.with_stem(f"{copy.stem}-{scale}") if scale else copy))
    return names


def without_val(data: str, out: Path) -> str:
    """A copy of the dataset's YAML with only its train split, of which rsyolo then holds out a fifth."""
    from rsyolo.data import Dataset

    dataset = Dataset(data)
    content = {key: value for key, value in read_yaml(dataset.file).items() if key not in ("val", "test")}
    write_text(
        copy := out / f"{dataset.file.stem}-train.yaml", yaml.safe_dump(content | {"path": str(dataset.layout.root)})
    )
    return str(copy)


def _as_yolo(data: str, out: Path) -> Path:
    from rsyolo.engine.datasets import convert_dataset

    copy = out / "data" / Path(data).stem / "data.yaml"
    return copy if copy.exists() else convert_dataset(data=data, to="yolo", out=copy.parent, exist_ok=True)


def _train_and_score(model: str, data: str, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    import torch
    import ultralytics

    import rsyolo
    from rsyolo.engine.hardware import choose_device
    from rsyolo.nn.cost import parameter_count

    device, threads = choose_device(options.get("device")), torch.get_num_threads()
    ours, last, clock = is_ours(model), folder / "weights/last.pt", folder / "seconds.json"
    if "time" in options:  # stock's clock would start again when it resumed
        shutil.rmtree(folder, ignore_errors=True)
    spent = read_json(clock) if clock.exists() and last.exists() else {"wall": 0, "processor": 0, "epochs": 0}
    if "time" in options or spent["epochs"] < options.get("epochs", 100):
        learner = (rsyolo.YOLO if ours else ultralytics.YOLO)(last if last.exists() else model)
        origin: dict[str, float] = {}

        def start(_: Any) -> None:
            torch.set_num_threads(threads)  # stock leaves a core idle
            origin.update(wall=time.monotonic() - spent["wall"], processor=time.process_time() - spent["processor"])

        def note(trainer: Any) -> None:
            spent.update(wall=time.monotonic() - origin["wall"], processor=time.process_time() - origin["processor"])
            spent["epochs"] = trainer.epoch + 1

        learner.add_callback("on_train_start", start)
        learner.add_callback("on_train_epoch_end", note)
        learner.add_callback("on_model_save", lambda _: write_text(clock, json.dumps(spent)))
        where = {"data": data if ours else _as_yolo(data, folder.parent), "project": folder.parent, "name": folder.name}
        fresh = {"val": False, "plots": False, "exist_ok": True} | where | options
        learner.train(**{"resume": True} if last.exists() else fresh)

    torch.set_num_threads(threads)
    trained = rsyolo.YOLO(last)
    # Square inputs for all. Stock's weights do not record that their pictures were resized.
    framing = {"rect": False} | ({} if ours or "tile" in options else {"tile": False})
    scores = trained.val(data=data, device=device, project=folder, name="val", exist_ok=True, plots=False, **framing)
    assert scores is not None
    return spent | {
        "model": Path(model).stem,
        "data": Path(data).stem,
        "options": options,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else f"{threads} CPU threads",
        "parameters": parameter_count(trained.model),
        "scores": scores.as_dict(),
    }


def table(rows: list[dict[str, Any]]) -> str:
    lines = [
        "| Data | Model | M parameters | Options | Hardware | Epochs | Minutes | Processor minutes | AP50 | AP75 |",
        "|---" * 10 + "|",
    ]
    for row in sorted(rows, key=lambda row: (row["data"], -row["scores"]["AP50"])):
        options = " ".join(f"{key}={value}" for key, value in row["options"].items())
        cells = [row["data"], row["model"], f"{row['parameters'] / 1e6:.2f}", options, row["hardware"], row["epochs"]]
        cells += [f"{row[key] / 60:.1f}" for key in ("wall", "processor")]
        cells += [f"{row['scores'][key]:.3f}" for key in ("AP50", "AP75")]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines) + "\n"


def compare(
    names: list[str], data: str, out: str, ablations: bool = False, holdout: bool = False, **options: Any
) -> str:
    """Do the runs that `out` does not hold yet, and give the table of all that it holds."""
    folder = Path(out).absolute()
    data = without_val(data, folder) if holdout else str(find_config(data, "datasets").absolute())
    models = [name if name.endswith((".yaml", ".pt")) else f"{name}.yaml" for name in names]
    models += [variant for model in models if ablations and is_ours(model) for variant in variants(model, folder)]
    for model in models:
        # A run is the same run only under the same model text, dataset text and options.
        protocol = [read_text(find_model(model)[0]) if is_ours(model) else model, read_text(Path(data)), options]
        digest = hashlib.sha256(json.dumps(protocol, sort_keys=True).encode()).hexdigest()[:8]
        run = folder / f"{Path(model).stem}-{digest}"
        if not (run / "row.json").exists():
            # A process of its own, since stock changes threads and PyTorch's settings for whatever runs after it.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                write_text(
                    run / "row.json", json.dumps(pool.submit(_train_and_score, model, data, run, options).result())
                )
        write_text(folder / "table.md", table([read_json(row) for row in folder.glob("*/row.json")]))
    return read_text(folder / "table.md")


if __name__ == "__main__":
    words, given = parse_arguments(sys.argv[1:])
    if not words or not {"data", "out"} <= set(given):
        sys.exit(__doc__)
    try:
        print(compare(words, **given))
    except UserError as error:
        sys.exit(f"error: {error}")
