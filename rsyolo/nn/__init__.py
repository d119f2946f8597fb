"""Blocks, backbones, necks and heads, and the builder that makes a network of a model YAML."""

from rsyolo.stock_import import import_ultralytics

import_ultralytics()

from rsyolo.nn.anchor_free import PointHead
from rsyolo.nn.backbones import Timm
from rsyolo.nn.builder import build_network
from rsyolo.nn.deform import DeformConv
from rsyolo.nn.fmm import FMM, FMMResNet
from rsyolo.nn.guided import GuidedRPN
from rsyolo.nn.necks import FIFN, FPN, HRFPN, PAN, ExtraLevels, OneWidth
from rsyolo.nn.network import ClassRows, Network, Stage
from rsyolo.nn.registry import register
from rsyolo.nn.retina import RetinaHead
from rsyolo.nn.roi_heads import RoILearner, RotatedHead
from rsyolo.nn.rpn import RPN
from rsyolo.nn.spec import ModelSpec, load_spec
from rsyolo.nn.stock_heads import OBB, Detect
from rsyolo.nn.yolov5 import YOLOv5Head

__all__ = [
    "FIFN",
    "FMM",
    "FPN",
    "HRFPN",
    "OBB",
    "PAN",
    "RPN",
    "ClassRows",
    "DeformConv",
    "Detect",
    "ExtraLevels",
    "FMMResNet",
    "GuidedRPN",
    "ModelSpec",
    "Network",
    "OneWidth",
    "PointHead",
    "RetinaHead",
    "RoILearner",
    "RotatedHead",
    "Stage",
    "Timm",
    "YOLOv5Head",
    "build_network",
    "load_spec",
    "register",
]
