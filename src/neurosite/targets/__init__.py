"""Targets: the coding, calibration and metrics of each kind of outcome."""

from neurosite.targets.base import Target
from neurosite.targets.binary import BinaryTarget
from neurosite.targets.categorical import UNLABELED, CategoricalTarget
from neurosite.targets.continuous import ContinuousTarget
from neurosite.targets.multiclass import MulticlassTarget
from neurosite.targets.predictions import ScoredSubjects
from neurosite.targets.registry import TARGETS, get_target_kind, make_target

__all__ = [
    "TARGETS",
    "UNLABELED",
    "BinaryTarget",
    "CategoricalTarget",
    "ContinuousTarget",
    "MulticlassTarget",
    "ScoredSubjects",
    "Target",
    "get_target_kind",
    "make_target",
]
