"""The `rsyolo` command, which `yolo` also runs for our models."""

import sys
from pathlib import Path
from typing import Any

from rsyolo import __version__
from rsyolo.arguments import parse_arguments
from rsyolo.catalog import CFG, is_ours, newest_weights
from rsyolo.errors import UserError, suggestion
from rsyolo.stock_import import import_ultralytics

HELP = """\
rsyolo finds oriented objects in satellite, aerial and drone imagery.

  rsyolo demo       the whole job on painted scenes, with no download
  rsyolo models     each model and scale, with its size
  rsyolo train      model=rs-retina-obb-n.yaml data=dota.yaml [epochs=100] [cfg=RECIPE.yaml]
  rsyolo val        [model=best.pt] [data=dota.yaml] [split=test] [save_as=dota]
  rsyolo predict    [model=best.pt] source=harbour.tif [save_as=geojson,gpkg,csv,dota,coco,yolo]
  rsyolo track      [model=best.pt] source=drone.mp4 [save_as=csv]
  rsyolo export     [model=best.pt] format=onnx|torchscript|openvino|engine [dynamic=True] [nms=True]
  rsyolo check      data=my.yaml
  rsyolo convert    data=my.yaml to=dota|yolo|coco|geojson out=DIR [tile=1024 overlap=200]
  rsyolo score      data=dota.yaml detections=DIR

Options are key=value, as in Ultralytics. For our models, `yolo MODE ...` is the same command.
With no model=, val, predict, track and export take the newest run's best.pt.
plugins=my.py registers your own modules.\
"""
_MODEL_MODES = ("train", "val", "predict", "export", "track", "benchmark")
_MODES = (*_MODEL_MODES, "demo", "models", "check", "convert", "score")
_TASKS = ("obb", "detect", "segment", "classify", "pose")


def _newest_model(project: str | None, to_resume: bool) -> Path:
    from ultralytics.utils import LOGGER, SETTINGS

    runs = Path(project) if project and Path(project).is_absolute() else Path(SETTINGS["runs_dir"])
    newest = newest_weights(runs, to_resume)
    if not newest or not is_ours(newest):
        raise UserError(f"Name a model with model=. The newest run under {runs} is not rsyolo's, or there is none.")
    LOGGER.info(f"Using the newest run's model: {newest}")
    return newest


def _run_model(mode: str, options: dict[str, Any]) -> None:
    from rsyolo.engine.model import YOLO
    from rsyolo.engine.training import with_recipe

    options = with_recipe(options)
    name = options.pop("model", None)
    if not name and isinstance(options.get("resume"), str):
        name = options["resume"]
    if not name and mode == "train" and not options.get("resume"):
        raise UserError("Training needs a model, such as model=rs-retina-obb-n.yaml. `rsyolo models` lists them.")
    if isinstance(name, list):
        raise UserError("model= takes one model.")
    name = name or _newest_model(options.get("project"), to_resume=mode == "train")
    model = YOLO(name, plugins=options.pop("plugins", None))
    if mode in ("predict", "track"):
        for _ in getattr(model, mode)(**{"save": True} | options | {"stream": True}):
            pass
        if model.predictor and (failures := model.predictor.failures):
            raise UserError(
                "\n".join([f"{len(failures)} could not be read, and the rest are done:", *map(str, failures)])
            )
    else:
        getattr(model, mode)(**options)


def _list_models() -> None:
    from rsyolo.nn import build_network, load_spec
    from rsyolo.nn.cost import parameter_count

    for path in sorted((CFG / "models").glob("*.yaml")):
        family = load_spec(path)
        print(f"{path.name}: {family.about}")
        for scale in family.scales:
            count = parameter_count(build_network(family.model_copy(update={"scale": scale})))
            default = "  (the default)" if scale == family.scale else ""
            print(f"  {f'{path.stem}-{scale}.yaml':<32}{count / 1e6:5.1f} M parameters{default}")


def run(arguments: list[str]) -> None:
    """Run one command line. A mistake in it raises `UserError`."""
    words, options = parse_arguments(arguments)
    if not arguments or {"help", "-h"} & set(words):
        return print(HELP)
    if "version" in words:
        return print(__version__)
    mode = options.pop("mode", None) or next((word for word in words if word in _MODES), None)
    if mode not in _MODES:
        hint = suggestion(str(mode or next(iter(words), "")), _MODES)
        raise UserError(f"Name a mode: {', '.join(mode for mode in _MODES if mode != 'benchmark')}.{hint}")
    for word in words:
        if word != mode:
            options |= {"task": word} if word in _TASKS else {word: True}
    import_ultralytics()
    if mode == "demo":
        from rsyolo.demo import run_demo

        run_demo(options)
    elif mode == "models":
        _list_models()
    elif mode == "score":
        from rsyolo.engine.scoring import score_files

        score_files(**options)
    elif mode in ("check", "convert"):
        from rsyolo.engine.datasets import check_dataset, convert_dataset

        (check_dataset if mode == "check" else convert_dataset)(**options)
    else:
        _run_model(mode, options)


def main(arguments: list[str] | None = None) -> None:
    try:
        run(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
