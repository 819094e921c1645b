"""The model zoo. Every module here is imported, so a new family only registers itself."""

from importlib import import_module
from pkgutil import iter_modules

from leafseg.models.base import Decoder, Encoder, FeatureExtractor, SegmentationModel
from leafseg.models.checkpoint import save_model
from leafseg.models.factory import LicenseWarning, create_model
from leafseg.models.hub import push_to_hub
from leafseg.models.manet import MANet
from leafseg.models.mixseg import MixSeg
from leafseg.models.registry import list_models, register_model
from leafseg.models.smp import from_smp

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)

__all__ = [
    "Decoder",
    "Encoder",
    "FeatureExtractor",
    "LicenseWarning",
    "MANet",
    "MixSeg",
    "SegmentationModel",
    "create_model",
    "from_smp",
    "list_models",
    "push_to_hub",
    "register_model",
    "save_model",
]
