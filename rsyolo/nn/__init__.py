"""Blocks, backbones, necks and heads, and the builder that makes a network of a model YAML."""

from rsyolo.nn.backbones import Timm
from rsyolo.nn.builder import build_network
from rsyolo.nn.necks import FIFN, FPN, PAN, ExtraLevels
from rsyolo.nn.network import Network, Stage
from rsyolo.nn.registry import register
from rsyolo.nn.retina import RetinaHead
from rsyolo.nn.spec import ModelSpec, load_spec

__all__ = [
    "FIFN",
    "FPN",
    "PAN",
    "ExtraLevels",
    "ModelSpec",
    "Network",
    "RetinaHead",
    "Stage",
    "Timm",
    "build_network",
    "load_spec",
    "register",
]
