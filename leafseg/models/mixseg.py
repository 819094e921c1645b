"""MixSeg: a lightweight mix of convolution, Transformer and MLP for leaf disease.

"MixSeg: a lightweight and accurate mix structure network for semantic segmentation of
apple leaf disease in complex environments". The paper gives the widths. Depths, LOM ratios
and the decoder's width are reconstructed: see docs/models.md.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch.nn.functional as F
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from leafseg.errors import UsageError
from leafseg.layers import LOM, ConvBN, MixTransformer, PositionIndexer
from leafseg.layers.conv import depthwise
from leafseg.models.base import Decoder, Encoder, SegmentationModel
from leafseg.models.registry import packaged, register_model
from leafseg.ops import upsampled_conv3x3

STRIDES = (4, 8, 16, 32)
PAPER_SIZE = 512  # MMLP's matrices are stored for the feature maps of this input


class MixEncoder(Encoder):
    """Four stages: a patch embedding, N x (Mix Transformer, position indexer), and one LOM."""

    def __init__(
        self,
        in_chans: int,
        widths: Sequence[int],
        depths: Sequence[int],
        lom_ratios: Sequence[int],
        position_indexer: bool,
        lom: bool,
        drop_path_rate: float,
    ) -> None:
        super().__init__()
        self.grad_checkpointing = False
        self.stages = nn.ModuleList()
        blocks, rate_step = 0, drop_path_rate / max(sum(depths) - 1, 1)
        for stride, width, depth, ratio in zip(STRIDES, widths, depths, lom_ratios, strict=True):
            kernel, step = (7, 4) if stride == 4 else (3, 2)
            stage = nn.Sequential()
            stage.add_module("embed", ConvBN(in_chans, width, kernel, stride=step, relu=False))
            for i in range(depth):
                mix = MixTransformer(width, PAPER_SIZE // stride, blocks * rate_step)
                stage.add_module(f"mix{i}", mix)
                if position_indexer:
                    stage.add_module(f"index{i}", PositionIndexer(width))
                blocks += 1
            if lom:
                stage.add_module("lom", LOM(width, ratio, (blocks - 1) * rate_step))
            self.stages.append(stage)
            in_chans = width
        self.feature_info = FeatureInfo(
            [
                {"num_chs": width, "reduction": stride, "module": f"stages.{i}"}
                for i, (width, stride) in enumerate(zip(widths, STRIDES, strict=True))
            ],
            out_indices=(0, 1, 2, 3),
        )

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.grad_checkpointing = enable

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []  # F1 (C1, H/4, W/4) to F4 (C4, H/32, W/32)
        for stage in self.stages:
            x = checkpoint(stage, x, use_reentrant=False) if self.grad_checkpointing else stage(x)
            features.append(x)
        return features


class MixDecoder(Decoder):
    """Two depthwise separable convolutions of cat(F1 x2, F4 x16), at half resolution.

    The first is linear, so it splits into a part for F1 and a part for F4, and the latter
    runs before the upsample. The wide concatenation never exists. With ``stride=4``, which
    is not in the paper, F1 is used as it is.
    """

    def __init__(self, fine: int, deep: int, width: int, stride: int) -> None:
        super().__init__()
        self.fine, self.stride = fine, stride
        self.dw1 = depthwise(fine + deep, 3, bias=False)
        self.pw1 = ConvBN(fine + deep, width, 1)
        self.dw2 = depthwise(width, 3, bias=False)
        self.pw2 = ConvBN(width, width, 1)

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        dw, pw, split = self.dw1.weight, self.pw1.conv.weight, self.fine
        x = features[0]
        if self.stride == 2:
            x = F.interpolate(x, scale_factor=2, mode="bilinear")  # (C1, H/2, W/2)
        x = F.conv2d(F.conv2d(x, dw[:split], padding=1, groups=split), pw[:, :split])
        x = x + upsampled_conv3x3(features[-1], pw[:, split:] * dw[split:, 0], 32 // self.stride)
        x = self.pw1.act(self.pw1.bn(x))  # (width, H/2, W/2)
        return self.pw2(self.dw2(x))


class MixSeg(SegmentationModel):
    """MixSeg. ``position_indexer=False`` and ``lom=False`` give the paper's ablation."""

    def __init__(
        self,
        *,
        widths: Sequence[int],
        depths: Sequence[int],
        lom_ratios: Sequence[int],
        decoder_width: int,
        decoder_stride: int = 2,
        position_indexer: bool = True,
        lom: bool = True,
        num_classes: int = 3,
        in_chans: int = 3,
        drop_path_rate: float = 0.0,
    ) -> None:
        for values in (widths, depths, lom_ratios):
            if len(values) != 4 or min(values) < 1:
                raise UsageError("widths, depths and lom_ratios each take four positive numbers.")
        if decoder_stride not in (2, 4):
            raise UsageError("decoder_stride is 2, as in the paper, or 4.")
        super().__init__(
            MixEncoder(in_chans, widths, depths, lom_ratios, position_indexer, lom, drop_path_rate),
            MixDecoder(widths[0], widths[-1], decoder_width, decoder_stride),
            nn.Conv2d(decoder_width, num_classes, 1),
        )


_NARROW, _WIDE = (32, 64, 160, 256), (64, 128, 256, 512)
_ARGUMENTS = ("widths", "depths", "lom_ratios", "decoder_width", "decoder_stride")
_VARIANTS = {
    "mixseg_n": ((16, 32, 64, 128), (1, 1, 1, 1), (2, 2, 4, 4), 16, 4),  # not in the paper
    "mixseg_t": (_NARROW, (1, 1, 1, 1), (2, 2, 4, 4), 16, 2),
    "mixseg_s": (_NARROW, (2, 2, 4, 2), (4, 4, 4, 4), 32, 2),
    "mixseg_m": (_WIDE, (2, 2, 2, 2), (4, 4, 4, 4), 32, 2),
    "mixseg_l": (_WIDE, (3, 3, 6, 3), (4, 4, 4, 4), 64, 2),
}
for _name, _values in _VARIANTS.items():
    _args: dict[str, Any] = dict(zip(_ARGUMENTS, _values, strict=True))
    register_model(partial(MixSeg, **_args), name=_name, weights=packaged(_name))
