"""The model zoo."""

from leafseg.models import baselines  # noqa: F401  (it registers its models)
from leafseg.models.base import Decoder, Encoder, FeatureExtractor, SegmentationModel
from leafseg.models.checkpoint import save_model
from leafseg.models.factory import LicenseWarning, create_model
from leafseg.models.hub import push_to_hub
from leafseg.models.manet import MANet
from leafseg.models.mixseg import MixSeg
from leafseg.models.registry import list_models, register_model
from leafseg.models.smp import from_smp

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
