"""Convert a trained MAnet of segmentation-models-pytorch (smp)."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from leafseg.classes import ClassesLike
from leafseg.errors import UsageError
from leafseg.models import mit
from leafseg.models.base import SegmentationModel
from leafseg.models.checkpoint import mismatch, unwrap
from leafseg.models.factory import create_model, set_preprocessing

TOLERANCE = 1e-4

_DECODER_KEYS = [
    (r"^segmentation_head\.0", "head"),
    (r"center\.center_conv", "attention.query"),
    (r"center\.top_conv", "attention.key"),
    (r"center\.bottom_conv", "attention.value"),
    (r"center\.out_conv", "attention.out"),
    (r"SE_hl", "deep_gate"),
    (r"SE_ll", "skip_gate"),
    (r"_gate\.1\.", "_gate.fc1."),
    (r"_gate\.3\.", "_gate.fc2."),
    (r"hl_conv", "project"),
    (r"(project\.\d|conv\d)\.0\.", r"\1.conv."),
    (r"(project\.\d|conv\d)\.1\.", r"\1.bn."),
]


def from_smp(
    model: nn.Module,
    *,
    classes: ClassesLike | None = None,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> SegmentationModel:
    """A leafseg MA-Net, in eval mode on the CPU, whose logits equal ``model``'s to 1e-4.

    MiT, ResNet and ``tu-*`` encoders convert. Anything whose logits would differ is refused.
    An output activation and an auxiliary classifier are left behind.

    smp does not record how photos were prepared. Give ``size``, ``mean`` and ``std`` unless
    they were 512 and ImageNet's.
    """
    original: Any = unwrap(model)
    if not any(cls.__name__ == "MAnet" for cls in type(original).__mro__):
        raise UsageError(f"from_smp converts smp's MAnet, not {type(original).__name__}.")
    original = copy.deepcopy(original).cpu().eval()
    encoder = original.name.removeprefix("manet-")
    try:
        converted = create_model("manet", classes=classes, **_arguments(original, encoder))
    except UsageError as error:
        raise UsageError(_refusal(encoder, str(error).rstrip("."))) from error
    state = _weights(original, converted, encoder)
    if problem := mismatch(converted, state):
        raise UsageError(_refusal(encoder, f"its weights do not fit ({problem})"))
    converted.load_state_dict(state)
    converted.eval()

    cfg = converted.pretrained_cfg
    if not (difference := _difference(original, converted, len(cfg["mean"]))) <= TOLERANCE:
        reason = f"the outputs differ by {difference:.2g}, more than {TOLERANCE}"
        raise UsageError(_refusal(encoder, reason))
    given = {"input_size": size and (size, size), "mean": mean, "std": std}
    set_preprocessing(converted, {key: v for key, v in given.items() if v is not None})
    if encoder in mit.VARIANTS:  # smp starts MiT from NVIDIA's weights unless told otherwise
        origin = {"name": f"smp's {encoder}", "license": mit.LICENSE}
        cfg.update(license=mit.LICENSE, origins=[origin])
    return converted


def _refusal(encoder: str, reason: str) -> str:
    return (
        f"Cannot convert this MAnet with the encoder {encoder}: {reason}. MiT, ResNet and tu-* "
        "encoders convert, with BatchNorm and nearest upsampling in the decoder."
    )


def _arguments(original: Any, encoder: str) -> dict[str, Any]:
    blocks = original.decoder.blocks
    gates = [block.SE_hl[1] for block in blocks if hasattr(block, "SE_hl")]
    reductions = (
        r for r in (16, *range(1, 257))
        if all(max(1, gate.in_channels // r) == gate.out_channels for gate in gates)
    )  # fmt: skip
    return {
        "encoder": encoder.removeprefix("tu-"),
        "attention": "pab",
        "smp_pab": True,
        "pab_channels": original.decoder.center.top_conv.out_channels,
        "decoder_widths": [block.conv2[0].out_channels for block in blocks],
        "reduction": next(reductions, 16),
        "num_classes": original.segmentation_head[0].out_channels,
        "in_chans": original.encoder.out_channels[0]
        if not encoder.startswith("tu-")
        else original.encoder._in_channels,
    }


def _weights(original: Any, converted: SegmentationModel, encoder: str) -> dict[str, Tensor]:
    stored = original.encoder.state_dict()
    if encoder in mit.VARIANTS:
        stored = mit.from_segformer(stored)
    # timm's feature extractors flatten nested names, which turns some dots into underscores.
    by_name = {key.removeprefix("model.").replace(".", "_"): t for key, t in stored.items()}
    state = {
        f"encoder.{key}": by_name[flat]
        for key in converted.encoder.state_dict()
        if (flat := key.removeprefix("model.").replace(".", "_")) in by_name
    }
    rest = {
        key: tensor
        for key, tensor in original.state_dict().items()
        if key.startswith(("decoder.", "segmentation_head."))
    }
    return state | mit.rename(rest, _DECODER_KEYS)


@torch.no_grad()
def _difference(original: Any, converted: SegmentationModel, in_chans: int) -> float:
    """The largest gap between the two, in logits and in the encoders' maps.

    The maps count because a decoder that has learnt little can hide a wrong encoder. Double
    precision keeps rounding out of it, however large the logits.
    """
    side = converted.encoder.size_multiple
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(1, in_chans, 2 * side, 3 * side, generator=generator, dtype=torch.float64)
    original, ours = original.double(), copy.deepcopy(converted).double()
    theirs = original.encoder(x)
    logits = original.segmentation_head[0](original.decoder(theirs))
    features = ours.forward_features(x)
    pairs = [
        (ours.forward_head(features), logits),
        *zip(features[::-1], theirs[::-1], strict=False),
    ]
    gaps = [(a - b).abs().max() if a.shape == b.shape else torch.inf for a, b in pairs]
    return float(torch.tensor(gaps).max())
