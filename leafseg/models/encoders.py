"""timm's models as encoders."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models import FeatureInfo
from torch import Tensor

from leafseg.errors import UsageError, WeightsError, suggest
from leafseg.models import mit
from leafseg.models.base import Encoder
from leafseg.models.config import UNKNOWN_LICENSE
from leafseg.models.hub import hub_errors

#: Encoders by the short names that model names use.
SHORT_NAMES = {
    **{name.replace("_", ""): name for name in mit.VARIANTS},
    "pvtv2b0": "pvt_v2_b0",
    "pvtv2b2": "pvt_v2_b2",
    # The eight CNNs of the MA-Net paper.
    "resnet101": "resnet101",
    "dpn98": "dpn98",
    "seresnet101": "legacy_seresnet101",
    "resnext101": "resnext101_32x8d",
    "regnetx006": "regnetx_006",
    "regnety006": "regnety_006",
    "densenet169": "densenet169",
    "gernetm": "gernet_m",
}


class TimmEncoder(Encoder):
    """A timm model, or ``mit_b0`` to ``mit_b5``, giving one NCHW map for each of its strides.

    ``options`` go to timm. Maps at full resolution and beyond ``max_stride`` are left out.
    """

    def __init__(
        self,
        name: str,
        in_chans: int = 3,
        drop_path_rate: float = 0.0,
        *,
        max_stride: int = 32,
        min_stride: int = 2,
        **options: Any,
    ) -> None:
        super().__init__()
        self.name = SHORT_NAMES.get(name, name)
        self.timm_name, variant = mit.VARIANTS.get(self.name, (self.name, {}))
        _check_name(self.timm_name)
        self.options = {**variant, **options, "in_chans": in_chans}
        if drop_path_rate:
            self.options["drop_path_rate"] = drop_path_rate
        self.model = self._create()
        info = self.model.feature_info
        # Where several maps have one stride, the last is the most refined. A dilated encoder
        # repeats its last stride on purpose.
        strides = dict(zip(info.out_indices, info.reduction(), strict=True))
        if "output_stride" not in options:
            strides = {
                index: stride for stride, index in {s: i for i, s in strides.items()}.items()
            }
        wanted = tuple(i for i, stride in strides.items() if min_stride <= stride <= max_stride)
        if len(wanted) < 2 or any(strides[i].bit_count() != 1 for i in wanted):
            raise UsageError(
                f"{name} yields no feature pyramid: its strides are {info.reduction()}."
            )
        if wanted != tuple(info.out_indices):
            self.options["out_indices"] = wanted
            self.model = self._create()
        maps = self.model.feature_info.get_dicts(["num_chs", "reduction", "module"])
        self.feature_info = FeatureInfo(maps, tuple(range(len(maps))))
        self.strides: list[int] = self.feature_info.reduction()
        self._probe(in_chans)

    def _create(self, pretrained: bool = False) -> Any:
        try:
            return timm.create_model(
                self.timm_name, pretrained=pretrained, features_only=True, **self.options
            )
        except (TypeError, RuntimeError, AssertionError, AttributeError) as error:
            if pretrained:
                raise
            if "drop_path_rate" in str(error):
                raise UsageError(f"timm's {self.name} has no drop_path_rate.") from error
            raise UsageError(f"timm gives no feature pyramid for {self.name}: {error}") from error

    @torch.no_grad()
    def _probe(self, in_chans: int) -> None:
        """Find out by trial which sizes the model takes, and how it lays out its maps."""
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        self.resize = False
        self.eval()
        for side in (32, 64, 128):
            try:
                trials = {
                    shape: self(torch.zeros(1, in_chans, *shape))
                    for shape in ((side, side), (2 * side, 3 * side))
                }
            except (RuntimeError, AssertionError):
                continue
            self.size_multiple = side
            # Unpadded convolutions, as in Inception, give maps a little smaller than they claim.
            self.resize = any(
                feature.shape[-2:] != (height // stride, width // stride)
                for (height, width), maps in trials.items()
                for feature, stride in zip(maps, self.strides, strict=True)
            )
            self.train()
            return
        raise UsageError(_fixed_size(self.name))

    def forward(self, x: Tensor) -> Sequence[Tensor]:
        maps = self.model(x)
        if self.channels_last:
            maps = [feature.permute(0, 3, 1, 2) for feature in maps]
        if self.resize:
            maps = [
                F.interpolate(feature, (x.shape[2] // s, x.shape[3] // s), mode="bilinear")
                for feature, s in zip(maps, self.strides, strict=True)
            ]
        return maps

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        # Some of timm's feature wrappers leave this to the model inside them.
        owner = self.model if hasattr(self.model, "set_grad_checkpointing") else self.model.model
        try:
            owner.set_grad_checkpointing(enable)
        except AssertionError as error:
            raise UsageError(f"timm's {self.name} has no gradient checkpointing.") from error

    @property
    def has_imagenet(self) -> bool:
        return self.name in mit.VARIANTS or _timm_cfg(self.timm_name).has_weights

    def load_imagenet(self) -> dict[str, Any]:
        if self.name in mit.VARIANTS:
            return mit.load_nvidia_weights(self.model, self.name, self.options["in_chans"])
        if not self.has_imagenet:
            raise WeightsError(f"timm has no pretrained weights for {self.name}.")
        with hub_errors(f"get the ImageNet weights of {self.name}"):
            trained = self._create(pretrained=True)
        self.model.load_state_dict(trained.state_dict())
        cfg = _timm_cfg(self.timm_name)
        return {
            "name": f"timm/{cfg.architecture}.{cfg.tag}",
            "license": cfg.license or UNKNOWN_LICENSE,
            "mean": cfg.mean,
            "std": cfg.std,
        }


def _timm_cfg(name: str) -> Any:
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:  # a tag that timm does not know
        raise UsageError(str(error)) from error


def _check_name(name: str) -> None:
    # A name may come from a stranger's config, so timm's own hf-hub: and local-dir: are out.
    if not isinstance(name, str) or ":" in name or not timm.is_model(name):
        known = [*timm.list_models(), *mit.VARIANTS]
        raise UsageError(f"timm has no encoder called {name!r}.{suggest(str(name), known)}")
    if _timm_cfg(name).fixed_input_size:
        raise UsageError(_fixed_size(name))


def _fixed_size(name: str) -> str:
    return (
        f"{name} is tied to a fixed input size, and photos come in any. Choose an encoder that "
        "is not, such as convnext_tiny, pvt_v2_b2 or resnet50."
    )
