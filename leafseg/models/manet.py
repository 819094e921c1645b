"""MA-Net with a choice of encoder and of attention block.

"Plant Diseased Lesion Image Segmentation and Recognition Based on Improved Multi-Scale
Attention Net". The paper's own model is ``manet_mitb2_eca``.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from leafseg.errors import UsageError
from leafseg.layers import CBAM, ECA, MFAB, PAB, SE, ConvBN
from leafseg.models.base import Decoder, SegmentationModel
from leafseg.models.encoders import SHORT_NAMES, TimmEncoder
from leafseg.models.registry import packaged, register_model

ATTENTIONS = ("pab", "se", "cbam", "eca")


class UpBlock(nn.Module):
    """Double the resolution where the encoder has no skip connection to offer."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv1 = ConvBN(in_channels, out_channels, 3)
        self.conv2 = ConvBN(out_channels, out_channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv2(self.conv1(F.interpolate(x, scale_factor=2, mode="nearest")))


class MANetDecoder(Decoder):
    """Attention on the deepest map, then one block for each doubling back to full size."""

    def __init__(
        self,
        channels: Sequence[int],
        strides: Sequence[int],
        attention: nn.Module,
        widths: Sequence[int],
        reduction: int,
    ) -> None:
        super().__init__()
        self.attention = attention
        self.blocks = nn.ModuleList()
        self.skips: list[int | None] = []  # for each block, the index of the map that joins it
        width, stride = channels[-1], strides[-1]
        for out in widths[-(stride.bit_length() - 1) :]:
            stride //= 2
            skip = strides.index(stride) if stride in strides else None
            self.skips.append(skip)
            self.blocks.append(
                UpBlock(width, out) if skip is None else MFAB(width, channels[skip], out, reduction)
            )
            width = out

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        x = self.attention(features[-1])  # (C, H/32, W/32)
        for block, skip in zip(self.blocks, self.skips, strict=True):
            x = block(x) if skip is None else block(x, features[skip])
        return x  # (16, H, W)


class MANet(SegmentationModel):
    """MA-Net. ``smp_pab=True`` gives PAB the form that it has in smp and in the paper's row."""

    def __init__(
        self,
        *,
        encoder: str = "mit_b2",
        attention: str = "eca",
        decoder_widths: Sequence[int] = (256, 128, 64, 32, 16),
        reduction: int = 16,
        pab_channels: int = 64,
        smp_pab: bool = False,
        num_classes: int = 3,
        in_chans: int = 3,
        drop_path_rate: float = 0.0,
    ) -> None:
        blocks: dict[str, Callable[[int], nn.Module]] = {
            "pab": partial(PAB, key_channels=pab_channels, smp_form=smp_pab),
            "se": SE,
            "cbam": CBAM,
            "eca": ECA,
        }
        if attention not in ATTENTIONS:
            raise UsageError(f"attention is one of {', '.join(ATTENTIONS)}, not {attention!r}.")
        if smp_pab and attention != "pab":
            raise UsageError('smp_pab=True goes with attention="pab".')
        backbone = TimmEncoder(
            encoder, in_chans, drop_path_rate, max_stride=2 ** min(len(decoder_widths), 5)
        )
        channels = backbone.feature_info.channels()
        decoder = MANetDecoder(
            channels, backbone.strides, blocks[attention](channels[-1]), decoder_widths, reduction
        )
        super().__init__(
            backbone, decoder, nn.Conv2d(decoder_widths[-1], num_classes, 3, padding=1)
        )


register_model(MANet, name="manet")
for _short, _encoder in SHORT_NAMES.items():
    for _attention in ATTENTIONS:
        _name = f"manet_{_short}_{_attention}"
        _builder = partial(MANet, encoder=_encoder, attention=_attention)
        register_model(_builder, name=_name, weights=packaged(_name))
