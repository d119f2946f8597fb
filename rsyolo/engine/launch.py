"""`device=0,1`: training in one process for each device, under `torchrun`."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rsyolo.engine import world
from rsyolo.engine.hardware import choose_device, core_count
from rsyolo.engine.plugins import loaded_plugins
from rsyolo.errors import UserError
from rsyolo.files import replacing
from rsyolo.metrics import Scores


def train_on_each(devices: list[Any], model: Any, given: dict[str, Any]) -> tuple[Scores, Path]:
    """The scores and the best checkpoint of training the `YOLO` `model` under the options `given`."""
    for device in devices:
        choose_device(device)
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as probe:
        job, start = Path(scratch, "job.pickle"), model.model_name
        if model.is_trained and not given.get("resume"):  # its weights may differ from its file's
            model.save(start := Path(scratch, "start.pt"))
        threads = max(core_count() // len(devices), 1)
        job.write_bytes(pickle.dumps((start, loaded_plugins(), given | {"device": devices}, threads)))
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        where = [f"--nproc-per-node={len(devices)}", "--master-addr=127.0.0.1", f"--master-port={port}"]
        variables = {"USE_LIBUV": "0"} if os.name == "nt" else {}  # PyTorch for Windows is built without it
        command = [sys.executable, "-m", "torch.distributed.run", *where, "-m", __name__, str(job)]
        subprocess.call(command, env=variables | dict(os.environ))
        if not (answer := job.with_name("answer.pickle")).exists():
            raise UserError("Training stopped in one of its processes. The messages above say why.")
        result = pickle.loads(answer.read_bytes())
    if isinstance(result, UserError):
        raise result
    return result


def _work(job: Path) -> None:
    import torch

    from rsyolo.engine.model import YOLO

    start, plugins, given, threads = pickle.loads(job.read_bytes())
    torch.set_num_threads(threads)
    try:
        model = YOLO(start, plugins=plugins)
        result: Any = (model.train(**given), model.trainer.best)
    except UserError as error:
        result = error
    if world.leads() or isinstance(result, UserError):
        with replacing(job.with_name("answer.pickle")) as partial:
            partial.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
