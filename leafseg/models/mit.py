"""SegFormer's Mix Transformer (MiT), which is timm's PVTv2 with narrower MLPs."""

import re
from collections.abc import Mapping
from typing import Any

import huggingface_hub as hf
import safetensors.torch
import torch
from huggingface_hub.errors import EntryNotFoundError
from timm.models import adapt_input_conv
from torch import Tensor, nn

from leafseg.models.checkpoint import load_strictly
from leafseg.models.config import Config
from leafseg.models.hub import hub_errors

LICENSE = "NVIDIA Source Code License (non-commercial)"

#: timm's model of the same widths and depths, and the argument that turns it into MiT.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    f"mit_b{i}": (f"pvt_v2_b{i}", {"mlp_ratios": (4, 4, 4, 4)}) for i in range(6)
}

# From the names in the files of `transformers` to those of SegFormer's own release.
_FROM_TRANSFORMERS = [
    (r"^(segformer\.)?encoder\.", ""),
    (r"^patch_embeddings\.(\d)\.layer_norm", r"patch_embeddings.\1.norm"),
    (r"^patch_embeddings\.(\d)", lambda m: f"patch_embed{int(m[1]) + 1}"),
    (r"^block\.(\d)", lambda m: f"block{int(m[1]) + 1}"),
    (r"^layer_norm\.(\d)", lambda m: f"norm{int(m[1]) + 1}"),
    (r"layer_norm_(\d)", r"norm\1"),
    (r"attention\.self\.query", "attn.q"),
    (r"attention\.self\.layer_norm", "attn.norm"),
    (r"attention\.self", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"mlp\.dense(\d)", r"mlp.fc\1"),
]
# From those, which smp has too, to the names in timm's feature extractor.
_TO_TIMM = [
    (r"^patch_embed1", "patch_embed"),
    (r"^patch_embed(\d)", lambda m: f"stages_{int(m[1]) - 1}.downsample"),
    (r"^block(\d)", lambda m: f"stages_{int(m[1]) - 1}.blocks"),
    (r"^norm(\d)", lambda m: f"stages_{int(m[1]) - 1}.norm"),
    (r"dwconv\.dwconv", "dwconv"),
]


def rename(state: Mapping[str, Tensor], rules: list[Any]) -> dict[str, Tensor]:
    """Apply regular-expression substitutions, in order, to every key."""
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in rules:
            key = re.sub(pattern, replacement, key)
        renamed[key] = tensor
    return renamed


def from_segformer(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return rename(state, _TO_TIMM)


def from_transformers(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    state = {key: t for key, t in state.items() if not key.startswith("classifier.")}
    renamed = rename(state, _FROM_TRANSFORMERS)
    for key in [key for key in renamed if ".attn.key." in key]:
        pair = renamed.pop(key), renamed.pop(key.replace(".key.", ".value."))
        renamed[key.replace(".key.", ".kv.")] = torch.cat(pair)
    return from_segformer(renamed)


def load_nvidia_weights(model: nn.Module, variant: str, in_chans: int) -> dict[str, Any]:
    repo = f"nvidia/{variant.replace('_', '-')}"
    with hub_errors(f"get the ImageNet weights {repo}"):
        try:
            stored = safetensors.torch.load_file(hf.hf_hub_download(repo, "model.safetensors"))
        except EntryNotFoundError:  # older repositories have only torch's format
            path = hf.hf_hub_download(repo, "pytorch_model.bin")
            stored = torch.load(path, map_location="cpu", weights_only=True)
        state = from_transformers(stored)
        stem = "patch_embed.proj.weight"
        state[stem] = adapt_input_conv(in_chans, state[stem])
    load_strictly(model, state, repo)
    return {"name": repo, "license": LICENSE, "mean": Config.mean, "std": Config.std}
