"""The whole job on painted scenes, with no download."""

from rsyolo.demo.run import run_demo

__all__ = ["run_demo"]
