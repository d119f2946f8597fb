"""The whole job on painted scenes, with no download."""

from rsyolo.stock_import import import_ultralytics

import_ultralytics()

from rsyolo.demo.run import run_demo

__all__ = ["run_demo"]
