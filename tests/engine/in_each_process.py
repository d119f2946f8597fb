"""Run by test_distributed.py under torchrun: trains two models, and saves what this process ends up with."""

import os
import sys
from pathlib import Path

import torch

from rsyolo import YOLO

data, project, *models = sys.argv[1:]
rank, outcome = int(os.environ["RANK"]), {}
for name in models:
    model, counts, scenes = YOLO(name), [], []

    def watch(trainer, counts=counts):
        trainer.model.register_forward_pre_hook(lambda _, inputs: counts.append(len(inputs[1])))

    model.add_callback("on_train_start", watch)
    model.add_callback("on_val_batch_end", lambda _, scenes=scenes: scenes.append(1))
    options = {"imgsz": 96, "epochs": 2, "batch": 4, "nbs": 8, "mosaic": 0, "lr0": 1e-4, "val": False, "plots": False}
    scores = model.train(data=data, device="cpu", project=project, name=Path(name).stem, conf=1e-3, **options)
    outcome[name] = {
        "live": model.trainer.model.state_dict(),
        "averaged": model.model.state_dict(),
        "objects": counts,
        "scenes": len(scenes),
        "scores": scores.as_dict(),
        "detections": sum(map(len, model.trainer.validator.evaluation.found)),
    }
results = YOLO(models[0])(Path(data).parent / "images/val", device="cpu", save_as="coco,yolo", project=project)
outcome["predicted"] = [Path(result.path).name for result in results]
# What is not a folder is not shared out, and needs no other process.
outcome["own"] = len(
    YOLO(models[0])([result.path for result in results][: 2 * rank + 1], save=True, name="own", project=project)
)
torch.save(outcome, Path(project, f"rank{rank}.pt"))
