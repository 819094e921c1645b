"""Find leaves and disease lesions in photos.

Names load on first use, so that importing the model zoo costs no more than the zoo.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from leafseg.classes import Classes as Classes
    from leafseg.data.dataset import open_dataset as open_dataset
    from leafseg.errors import LeafsegError as LeafsegError
    from leafseg.inference.evaluation import evaluate as evaluate
    from leafseg.inference.explaining import explain as explain
    from leafseg.inference.exporting import export as export
    from leafseg.inference.folder import measure_labels as measure_labels
    from leafseg.inference.folder import predict as predict
    from leafseg.inference.optimizing import optimize as optimize
    from leafseg.inference.predictor import Predictor as Predictor
    from leafseg.inference.result import Result as Result
    from leafseg.models import SegmentationModel as SegmentationModel
    from leafseg.models import create_model as create_model
    from leafseg.models import from_smp as from_smp
    from leafseg.models import list_models as list_models
    from leafseg.models import push_to_hub as push_to_hub
    from leafseg.models import register_model as register_model
    from leafseg.models import save_model as save_model
    from leafseg.training.api import train as train
    from leafseg.training.comparison import compare as compare
else:
    _HOMES = {
        "Classes": "classes",
        "LeafsegError": "errors",
        "Predictor": "inference.predictor",
        "Result": "inference.result",
        "SegmentationModel": "models",
        "compare": "training.comparison",
        "create_model": "models",
        "evaluate": "inference.evaluation",
        "explain": "inference.explaining",
        "export": "inference.exporting",
        "from_smp": "models",
        "list_models": "models",
        "measure_labels": "inference.folder",
        "open_dataset": "data.dataset",
        "optimize": "inference.optimizing",
        "predict": "inference.folder",
        "push_to_hub": "models",
        "register_model": "models",
        "save_model": "models",
        "train": "training.api",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'leafseg' has no attribute {name!r}")
        return getattr(import_module(f"leafseg.{_HOMES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_HOMES})
