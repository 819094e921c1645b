"""Blocks that work alone in any network. All take and return NCHW tensors."""

from leafseg.layers.conv import ConvBN
from leafseg.layers.gates import CBAM, ECA, SE
from leafseg.layers.mfab import MFAB
from leafseg.layers.mix import LOM, MMLP, MixTransformer, PositionIndexer
from leafseg.layers.pab import PAB

__all__ = [
    "CBAM",
    "ECA",
    "LOM",
    "MFAB",
    "MMLP",
    "PAB",
    "SE",
    "ConvBN",
    "MixTransformer",
    "PositionIndexer",
]
