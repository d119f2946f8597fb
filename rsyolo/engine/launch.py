"""`device=0,1`: training in one process for each device, started as `torchrun` would start them."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from rsyolo.engine import world
from rsyolo.engine.hardware import core_count, distinct_devices
from rsyolo.engine.plugins import loaded_plugins
from rsyolo.errors import UserError
from rsyolo.files import write_text
from rsyolo.metrics import Scores

_GRACE = 10  # seconds for the processes to end by themselves after Ctrl-C


def _run_all(job: Path, count: int) -> bool:
    """Whether every process succeeded. If one fails the others are killed, since on GPUs they would wait for ever."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    if os.name == "nt":
        shared["USE_LIBUV"] = 0  # PyTorch for Windows is built without it
    processes = []
    try:
        for rank in range(count):
            own = {key: str(value) for key, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
            processes.append(subprocess.Popen([sys.executable, "-P", "-m", __name__, job], env=os.environ | own))
        while None in (codes := [process.poll() for process in processes]) and not any(codes):
            time.sleep(0.2)
        return not any(codes)
    except KeyboardInterrupt:
        with suppress(subprocess.TimeoutExpired):
            processes[0].wait(_GRACE)  # it says how to resume
        raise
    finally:
        for process in processes:
            process.kill()
            process.wait()


def train_on_each(devices: list[Any], model: Any, given: dict[str, Any]) -> tuple[Scores, Path]:
    """The scores and the best checkpoint of training the `YOLO` `model` under the options `given`."""
    given = given | {"device": [str(device) for device in distinct_devices(devices)]}
    with tempfile.TemporaryDirectory() as scratch:
        job, start = Path(scratch, "job.pickle"), model.model_name
        if model.is_trained and not given.get("resume"):  # its weights may differ from its file's
            model.save(start := Path(scratch, "start.pt"))
        job.write_bytes(pickle.dumps((start, loaded_plugins(), given, max(core_count() // len(devices), 1))))
        succeeded = _run_all(job, len(devices))
        if (mistake := job.with_name("mistake.txt")).exists():
            raise UserError(mistake.read_text(encoding="utf-8"))
        if not succeeded:
            raise UserError("Training stopped in one of its processes. The messages above say why.")
        return pickle.loads(job.with_name("answer.pickle").read_bytes())


def _work(job: Path) -> None:
    import torch

    from rsyolo.engine.model import YOLO

    start, plugins, given, threads = pickle.loads(job.read_bytes())
    torch.set_num_threads(threads)
    try:
        model = YOLO(start, plugins=plugins)
        scores = model.train(**given)
    except BaseException as error:
        if isinstance(error, UserError | OSError):
            write_text(job.with_name("mistake.txt"), str(error))
        elif not isinstance(error, KeyboardInterrupt):
            traceback.print_exc()
        os._exit(1)  # an orderly exit would wait for the others
    if world.leads():
        job.with_name("answer.pickle").write_bytes(pickle.dumps((scores, model.trainer.best)))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
