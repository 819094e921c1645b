"""The models that the papers compare with: smp's decoders and timm's HRNet, on timm's encoders."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from leafseg.layers import ConvBN
from leafseg.models import mit
from leafseg.models.base import Decoder, SegmentationModel
from leafseg.models.encoders import SHORT_NAMES, TimmEncoder
from leafseg.models.registry import register_model

# Name: smp's class, the encoder's options, and the default encoder.
_DECODERS: dict[str, tuple[str, dict[str, Any], str]] = {
    "unet": ("Unet", {}, "resnet18"),
    "unetplusplus": ("UnetPlusPlus", {}, "resnet18"),
    "linknet": ("Linknet", {}, "resnet18"),
    "fpn": ("FPN", {}, "resnet18"),
    "pspnet": ("PSPNet", {"max_stride": 8}, "resnet18"),
    "pan": ("PAN", {"output_stride": 16}, "resnet18"),
    "deeplabv3": ("DeepLabV3", {"output_stride": 8}, "resnet18"),
    "deeplabv3plus": ("DeepLabV3Plus", {"output_stride": 16}, "resnet18"),
    "segformer": ("Segformer", {}, "mit_b0"),
}


class _AnyBatchNorm(nn.BatchNorm2d):
    """Uses its running statistics where a batch of one leaves a single value for each channel."""

    def forward(self, x: Tensor) -> Tensor:
        if x.numel() > x.shape[1]:
            return super().forward(x)
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)


class _SmpDecoder(Decoder):
    def __init__(self, decoder: nn.Module, finest: int, stride: int) -> None:
        super().__init__()
        self.decoder, self.finest, self.stride = decoder, finest, stride
        for parent in list(decoder.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.BatchNorm2d:  # several decoders pool to one pixel
                    setattr(parent, name, _AnyBatchNorm(child.num_features))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        # smp wants a map for every stride from 1. Of those that we lack it reads only the size.
        batch, _, height, width = features[0].shape
        scales = [self.finest >> i for i in range(self.finest.bit_length() - 1)]
        empty = [features[0].new_empty(batch, 0, height * s, width * s) for s in scales]
        return self.decoder([*empty, *features])


def _smp_model(
    kind: str, *, encoder: str, num_classes: int = 3, in_chans: int = 3, drop_path_rate: float = 0.0
) -> SegmentationModel:
    import segmentation_models_pytorch as smp

    smp_class, options, _ = _DECODERS[kind]
    backbone = TimmEncoder(encoder, in_chans, drop_path_rate, **options)
    if kind == "pan":  # it halves its deepest map three more times
        backbone.size_multiple = 128
    whole = getattr(smp, smp_class)(
        f"tu-{backbone.timm_name}", encoder_weights=None, in_channels=in_chans, classes=num_classes
    )
    head, upsample, _ = whole.segmentation_head
    stride = int(getattr(upsample, "scale_factor", 1))
    return SegmentationModel(
        backbone, _SmpDecoder(whole.decoder, backbone.strides[0], stride), head
    )


class _HRNetDecoder(Decoder):
    """HRNetV2's head: all four branches at the finest one's size, mixed by a 1x1 convolution."""

    stride = 4

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = ConvBN(channels, channels, 1)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        size = features[0].shape[-2:]
        return self.mix(torch.cat([F.interpolate(f, size, mode="bilinear") for f in features], 1))


def _hrnetv2(*, encoder: str, num_classes: int = 3, in_chans: int = 3) -> SegmentationModel:
    backbone = TimmEncoder(encoder, in_chans, min_stride=4, feature_location="")
    channels = sum(backbone.feature_info.channels())
    return SegmentationModel(backbone, _HRNetDecoder(channels), nn.Conv2d(channels, num_classes, 1))


_BUILDERS: dict[str, Any] = {"hrnetv2": partial(_hrnetv2, encoder="hrnet_w18")}
for _kind in _DECODERS:
    _default = _DECODERS[_kind][2]
    _BUILDERS[_kind] = partial(_smp_model, _kind, encoder=_default)
    # The MA-Net paper puts every decoder on ResNet-101.
    if _default not in mit.VARIANTS:
        _BUILDERS[f"{_kind}_resnet101"] = partial(_smp_model, _kind, encoder="resnet101")
_BUILDERS["deeplabv3plus_mobilenetv2"] = partial(
    _smp_model, "deeplabv3plus", encoder="mobilenetv2_100"
)
_BUILDERS["segformer_mitb2"] = partial(_smp_model, "segformer", encoder=SHORT_NAMES["mitb2"])
for _name, _builder in _BUILDERS.items():
    register_model(_builder, name=_name, extra="baselines")
