"""Run by test_safety.py: kills a training at seeded moments, resumes it, and prints what each left behind.

It forks for each, since starting Python would take longer than the training does.
"""

import hashlib
import json
import os
import random
import signal
import sys
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_pre_hook

from rsyolo import YOLO
from rsyolo.engine.checkpoint import Checkpoint

model, data, project = sys.argv[1:]


def train(name):
    # With the cache, the first run alone would have its files to save.
    options = {"imgsz": 64, "epochs": 3, "fraction": 8, "batch": 4, "plots": False, "cache": False, "device": "cpu"}
    YOLO(model).train(data=data, project=project, name=name, **options)


def run_counting(name, kill_at=None):
    """Train, and give a mark for each step and for each of three moments of each save. Die at mark `kill_at`."""
    marks, write, replace = [], Path.write_bytes, Path.replace

    def mark(kind):
        if len(marks) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        marks.append(kind)

    def half_written(path, content):
        write(path, content[: len(content) // 2])
        mark("save")
        return write(path, content)

    def replaced(path, target):
        mark("save")
        replace(path, target)
        mark("save")

    Path.write_bytes, Path.replace = half_written, replaced
    with register_optimizer_step_pre_hook(lambda *_: mark("step")):
        train(name)
    Path.write_bytes, Path.replace = write, replace
    return marks


def digest(path):
    weights = Checkpoint.load(path).network.state_dict().values()
    return hashlib.sha256(b"".join(value.numpy().tobytes() for value in weights)).hexdigest()


marks, outcomes = run_counting("unbroken"), []
wanted = digest(Path(project, "unbroken/weights/last.pt"))
for moment in random.Random(0).sample(range(len(marks)), 20):
    if not (child := os.fork()):
        run_counting(f"killed{moment}", moment)
        os._exit(0)
    killed = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    folder = Path(project, f"killed{moment}")
    left = {path.name: Checkpoint.load(path) for path in folder.glob("weights/[!.]*.pt")}
    outcome = {"killed": killed, "during": marks[moment], "left": sorted(left)}
    if "last.pt" in left:
        if left["last.pt"].resume:
            YOLO(folder / "weights/last.pt").train(resume=True)
        outcome["same"] = digest(folder / "weights/last.pt") == wanted
        outcome["files"] = sorted(path.name for path in folder.rglob("*") if path.is_file())
    outcomes.append(outcome)
Path(project, "outcomes.json").write_text(json.dumps(outcomes))
