"""Pretraining without labels: five objectives over one base, and auxiliary losses that fit any of them."""

from prednext_lightning.neurons.norm import frozen_statistics
from prednext_lightning.pretrain.barlow_twins import BarlowTwins
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.pretrain.byol import BYOL
from prednext_lightning.pretrain.distil import Distil
from prednext_lightning.pretrain.distillation import Distillation
from prednext_lightning.pretrain.forced_consistency import ForcedConsistency
from prednext_lightning.pretrain.moco import MoCo
from prednext_lightning.pretrain.prednext import PredNext
from prednext_lightning.pretrain.simclr import SimCLR
from prednext_lightning.pretrain.simsiam import SimSiam
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding

__all__ = [
    "BYOL",
    "AuxiliaryLoss",
    "BarlowTwins",
    "Distil",
    "Distillation",
    "Encoding",
    "ForcedConsistency",
    "MoCo",
    "Objective",
    "PredNext",
    "SimCLR",
    "SimSiam",
    "frozen_statistics",
]
