"""MA-Net's decoder blocks, folded: the work moves in front of the upsample."""

from typing import Any

from torch import Tensor, nn

from leafseg.inference.folding.convs import conv_of, normed_weights, with_weights
from leafseg.layers import MFAB
from leafseg.models.manet import UpBlock


def _after_nearest(weight: Tensor, bias: Tensor | None, form: str) -> nn.Module:
    """Nearest x2 and a 3x3 convolution are four 2x2 ones, which are one transposed 4x4."""
    if form == "onnxruntime":  # its transposed convolution is slower than the work that it saves
        return nn.Sequential(nn.Upsample(scale_factor=2), conv_of(weight, bias))
    spread = weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
    conv = nn.ConvTranspose2d(weight.shape[1], len(weight), 4, 2, 1, device="meta")
    return with_weights(conv, spread @ weight.transpose(0, 1) @ spread.T, bias)


def block(layer: Any, form: str) -> nn.Module:
    if type(layer) is UpBlock:
        first = _after_nearest(*normed_weights(layer.conv1.conv, layer.conv1.bn), form)
        return nn.Sequential(first, layer.conv1.act, layer.conv2)
    return FoldedMFAB(layer, form) if type(layer) is MFAB else layer


class FoldedMFAB(nn.Module):
    """The gates and their pooling commute with the upsample, so they work on the small map."""

    def __init__(self, block: MFAB, form: str) -> None:
        super().__init__()
        weight, bias = normed_weights(block.conv1.conv, block.conv1.bn)
        of_deep, of_skip = weight.chunk(2, 1)
        self.of_deep, self.of_skip = _after_nearest(of_deep, None, form), conv_of(of_skip, bias)
        del block.conv1
        self.block = block

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.of_deep(self.block.gated(self.block.project(x), skip))
        return self.block.conv2((self.of_skip(skip) + x).relu_())
