"""Exact rewrites of a trained model, for inference."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.models import pvt_v2
from torch import Tensor, nn

from leafseg.inference.folding import convs, manet, mit, mixseg
from leafseg.layers import ConvBN, MixTransformer, PositionIndexer
from leafseg.models import SegmentationModel
from leafseg.models.manet import MANetDecoder
from leafseg.models.mixseg import MixDecoder


@torch.no_grad()
def fold(model: nn.Module, example: Tensor, form: str) -> nn.Module:
    """A copy of an fp32 model in eval mode that computes the same with less work, at any size.

    ``form`` is what will run it, as each is fastest with its own wording of the same sums:
    ``torch``, ``torch-cpu`` (eager, on a CPU), ``onnxruntime`` or ``openvino``.
    """
    # By exact type, as a subclass may compute something else.
    rules: dict[type, Callable[[Any], nn.Module]] = {
        ConvBN: convs.without_norm,
        PositionIndexer: mixseg.indexer,
        MixTransformer: partial(mixseg.FoldedMix, form=form),
        MixDecoder: partial(mixseg.FoldedDecoder, form=form),
    }
    if form != "torch":
        rules |= {pvt_v2.MlpWithDepthwiseConv: mit.ConvMlp, pvt_v2.Attention: mit.attention}

    def rewrite(module: nn.Module) -> nn.Module:
        if rule := rules.get(type(module)):
            return rule(module)
        if type(module) is MANetDecoder:  # only here is an MFAB's skip sure to be twice its map
            module.blocks = nn.ModuleList(manet.block(block, form) for block in module.blocks)
        for name, child in module.named_children():
            setattr(module, name, rewrite(child))
        return module

    model = rewrite(copy.deepcopy(model)).eval()
    convs.fold_other_norms(model, example)
    if form == "torch-cpu":
        convs.pointwise_in_onednn(model)
    if form in convs.ONNX_FORMS and isinstance(model, SegmentationModel):
        convs.upsample_in_head(model)
    return model.eval().requires_grad_(False)
