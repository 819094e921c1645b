"""Folds of convolutions with what comes before or after them."""

from collections import Counter
from typing import Any

import torch
from timm.layers import BatchNormAct2d, Conv2dSame
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from leafseg.layers import ConvBN

ONNX_FORMS = ("onnxruntime", "openvino")
_MAX_SUBPIXEL_CHANNELS = 64


def conv_of(
    weight: Tensor, bias: Tensor | None = None, groups: int = 1, **options: Any
) -> nn.Conv2d:
    """A size-keeping convolution with these weights."""
    out, inputs, side, _ = weight.shape
    options = {"padding": side // 2, **options}
    conv = nn.Conv2d(inputs * groups, out, side, groups=groups, device="meta", **options)
    return with_weights(conv, weight, bias)


def with_weights(conv: Any, weight: Tensor, bias: Tensor | None) -> Any:
    conv.weight = nn.Parameter(weight.clone(memory_format=torch.contiguous_format))
    conv.bias = None if bias is None else nn.Parameter(bias.clone())
    return conv


def normed_weights(conv: Any, bn: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of a convolution that does a BatchNorm's work too."""
    statistics = bn.running_mean, bn.running_var, bn.eps
    return fuse_conv_bn_weights(conv.weight, conv.bias, *statistics, bn.weight, bn.bias)


def without_norm(unit: ConvBN) -> nn.Module:
    return nn.Sequential(with_weights(unit.conv, *normed_weights(unit.conv, unit.bn)), unit.act)


def fold_other_norms(model: nn.Module, example: Tensor) -> None:
    """Fold each BatchNorm that is the only reader of a convolution, in anyone's network."""
    norms: dict[nn.Module, tuple[nn.Module, str]] = {
        child: (parent, name)
        for parent in model.modules()
        for name, child in parent.named_children()
        if type(child) in (nn.BatchNorm2d, BatchNormAct2d) and child.running_mean is not None
    }
    if not norms:
        return
    makers: dict[Any, nn.Module] = {}  # of the autograd graph's nodes
    pairs: dict[nn.Module, Any] = {}
    calls: Counter[nn.Module] = Counter()

    def made(conv: nn.Module, _: Any, output: Tensor) -> None:
        makers[output.grad_fn] = conv
        calls[conv] += 1

    def read(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        pairs[norm] = inputs[0].grad_fn
        calls[norm] += 1

    hooks = [norm.register_forward_pre_hook(read) for norm in norms]
    hooks += [
        m.register_forward_hook(made) for m in model.modules() if type(m) in (nn.Conv2d, Conv2dSame)
    ]
    with torch.enable_grad():
        readers = _count_readers(model(example.clone().requires_grad_()))
    for hook in hooks:
        hook.remove()
    for norm, node in pairs.items():
        conv = makers.get(node)
        if conv is not None and readers[node] == calls[conv] == calls[norm] == 1:
            with_weights(conv, *normed_weights(conv, norm))
            setattr(*norms[norm], getattr(norm, "act", nn.Identity()))


def _count_readers(output: Tensor) -> Counter[Any]:
    readers: Counter[Any] = Counter()
    waiting = [output.grad_fn]
    while waiting:
        readers[node := waiting.pop()] += 1
        if node is not None and readers[node] == 1:
            waiting += [source for source, _ in node.next_functions]
    return readers


def pointwise_in_onednn(model: nn.Module) -> None:
    """On one thread, torch keeps 1x1 convolutions from oneDNN, which is faster.

    It does hand over dilated ones, and dilation means nothing to a single tap.
    """
    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        for conv in model.modules():
            if type(conv) is nn.Conv2d and conv.kernel_size == (1, 1):
                conv.dilation = (2, 2)


def upsample_in_head(model: Any) -> None:
    """The last bilinear upsample as a sub-pixel convolution.

    OpenVINO resizes pixel by pixel, which is three times slower for so few channels.
    """
    scale, classes = model.decoder.stride, model.head.out_channels
    if scale == 1 or classes * scale**2 > _MAX_SUBPIXEL_CHANNELS:
        return
    like = model.head.weight
    centres = (torch.arange(scale).to(like) + 0.5) / scale - 0.5
    tent = (1 - (centres[:, None] - like.new_tensor([-1, 0, 1])).abs()).clamp_min(0)
    weight = torch.einsum("oi,ay,bx->oabiyx", torch.eye(classes).to(like), tent, tent)
    spread = conv_of(weight.flatten(0, 2), padding=0)
    model.head = nn.Sequential(model.head, nn.ReplicationPad2d(1), spread, nn.PixelShuffle(scale))
    model.decoder.stride = 1
