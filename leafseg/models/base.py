"""What every model of the zoo has in common."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import statically_known_true as known

from leafseg.classes import Classes
from leafseg.errors import UsageError, WeightsError


class Encoder(nn.Module):
    """Turns an image into a list of NCHW feature maps, finest first."""

    feature_info: FeatureInfo
    #: The encoder takes heights and widths that are multiples of this.
    size_multiple: int = 32

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        raise NotImplementedError

    def load_imagenet(self) -> dict[str, Any]:
        """Load ImageNet weights, and return their ``name``, ``license``, ``mean`` and ``std``."""
        raise WeightsError(
            "This encoder has no ImageNet weights. Train it with `leafseg train`, or start from "
            "leaf weights: list_models(pretrained=True)."
        )

    @property
    def has_imagenet(self) -> bool:
        return False


class Decoder(nn.Module):
    """Turns the encoder's list into one map."""

    #: That map is this many times smaller than the image.
    stride: int = 1


class Pyramid(list[Tensor]):
    """Feature maps, finest first, that remember the height and width of their image."""

    def __init__(self, maps: Iterable[Tensor], size: tuple[int, int]) -> None:
        super().__init__(maps)
        self.size = size


class SegmentationModel(nn.Module):
    """An encoder, a decoder and a classifier: normalised NCHW in, logits at that size out."""

    #: Architecture, arguments, preprocessing, scores and licence. `create_model` fills it in.
    pretrained_cfg: dict[str, Any]
    #: Names and roles of the output channels, or None until training or the user gives them.
    classes: Classes | None = None

    def __init__(self, encoder: Encoder, decoder: Decoder, head: nn.Conv2d) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.head = head
        self.encoder_frozen = False

    @property
    def num_classes(self) -> int:
        return self.head.out_channels

    @property
    def feature_info(self) -> FeatureInfo:
        """Channels and strides of the maps that `forward_features` returns."""
        return self.encoder.feature_info

    def forward_features(self, x: Tensor) -> Pyramid:
        """The encoder's maps of ``x``, which is first padded so that every stride divides it."""
        size = x.shape[-2], x.shape[-1]
        return Pyramid(self.encoder(pad_to_multiple(x, self.encoder.size_multiple)), size)

    def forward_head(self, features: Sequence[Tensor], pre_logits: bool = False) -> Tensor:
        """Logits from feature maps or, with ``pre_logits``, the map that the classifier reads."""
        x = self.decoder(features)
        if pre_logits:
            return x
        x = self.head(x).contiguous()  # a few channels resize and compare faster as planes
        if self.decoder.stride != 1:
            x = F.interpolate(x, scale_factor=self.decoder.stride, mode="bilinear")
        return crop(x, features.size) if isinstance(features, Pyramid) else x

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))

    def get_classifier(self) -> nn.Conv2d:
        return self.head

    def reset_classifier(self, num_classes: int) -> None:
        """Put on a new, untrained head. The old classes and scores go with the old one."""
        if num_classes < 1:
            raise UsageError("num_classes must be at least 1. For maps alone, use features_only.")
        old, side = self.head, self.head.kernel_size[0]
        self.head = nn.Conv2d(old.in_channels, num_classes, side, padding=side // 2).to(old.weight)
        self.classes = None
        if cfg := getattr(self, "pretrained_cfg", None):
            cfg.update(num_classes=num_classes, metrics={})
            cfg["args"]["num_classes"] = num_classes

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        """Recompute the encoder's activations in the backward pass, to save memory."""
        self.encoder.set_grad_checkpointing(enable)

    def freeze_encoder(self, freeze: bool = True) -> None:
        """Stop the encoder's weights and its BatchNorm statistics from changing."""
        self.encoder_frozen = freeze
        self.encoder.requires_grad_(not freeze)
        self.train(self.training)

    def unfreeze_encoder(self) -> None:
        self.freeze_encoder(False)

    def train(self, mode: bool = True) -> "SegmentationModel":
        super().train(mode)
        if self.encoder_frozen:
            self.encoder.eval()
        return self


class FeatureExtractor(nn.Module):
    """What ``features_only=True`` gives: a model's encoder, returning the chosen maps."""

    pretrained_cfg: dict[str, Any]

    def __init__(self, encoder: Encoder, out_indices: Sequence[int] | int | None = None) -> None:
        super().__init__()
        count = len(encoder.feature_info)
        if isinstance(out_indices, int):
            out_indices = range(count)[-out_indices:]
        indices = tuple(range(count) if out_indices is None else out_indices)
        if not indices or not all(-count <= i < count for i in indices):
            raise UsageError(f"out_indices must pick from the encoder's {count} feature maps.")
        self.encoder = encoder
        self.out_indices = indices
        self.feature_info = encoder.feature_info.from_other(indices)

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.encoder.set_grad_checkpointing(enable)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = self.encoder(pad_to_multiple(x, self.encoder.size_multiple))
        strides = self.feature_info.reduction()
        return [
            features[i][..., : -(-x.shape[-2] // stride), : -(-x.shape[-1] // stride)]
            for i, stride in zip(self.out_indices, strides, strict=True)
        ]


def pad_to_multiple(x: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column up to the next multiple."""
    height, width = ((side + multiple - 1) // multiple * multiple for side in x.shape[-2:])
    return pad_to(x, height, width)


def crop(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Undo `pad_to_multiple`. A slice would ask whether it is whole, which an export freezes."""
    return pad_to(x, *size, "constant")


def pad_to(x: Tensor, height: int, width: int, mode: str = "replicate") -> Tensor:
    rows, columns = height - x.shape[-2], width - x.shape[-1]
    if torch.jit.is_tracing() or not (known(rows == 0) and known(columns == 0)):
        return F.pad(x, (0, columns, 0, rows), mode=mode)
    return x
