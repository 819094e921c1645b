"""The blocks of MiT and PVTv2, in the forms that a CPU runs fastest."""

from typing import Any

import torch
from torch import Tensor, nn

from leafseg.inference.folding.convs import conv_of

_QUERIES = 2048  # their scores stay in the cache


class ConvMlp(nn.Module):
    """With 1x1 convolutions, the wide map keeps one layout from end to end."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        fc1, fc2 = (conv_of(fc.weight[..., None, None], fc.bias) for fc in (mlp.fc1, mlp.fc2))
        self.layers = nn.Sequential(fc1, mlp.relu, mlp.dwconv, mlp.act, fc2)

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        return _as_tokens(self.layers(_as_map(x, size)))


class FewKeysAttention(nn.Module):
    """Attention to the few keys of a reduced map, where plain products beat SDPA on a CPU."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.heads, self.sr, self.norm = attention.num_heads, attention.sr, attention.norm
        self.q, self.kv, self.proj = attention.q, attention.kv, attention.proj
        self.q.weight *= attention.scale
        self.q.bias *= attention.scale

    def forward(self, x: Tensor, size: list[int]) -> Tensor:
        keys, values = self.kv(self.norm(_as_tokens(self.sr(_as_map(x, size))))).chunk(2, 2)
        q, k, v = (
            t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in (self.q(x), keys, values)
        )
        parts = [q] if torch.compiler.is_compiling() else q.split(_QUERIES // self.heads, 2)
        out = torch.cat([(part @ k.mT).softmax(-1) @ v for part in parts], 2)
        return self.proj(out.transpose(1, 2).flatten(2))


def attention(layer: Any) -> nn.Module:
    return FewKeysAttention(layer) if layer.sr and layer.q.bias is not None else layer


def _as_map(tokens: Tensor, size: list[int]) -> Tensor:
    return tokens.unflatten(1, size).permute(0, 3, 1, 2)


def _as_tokens(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1, 2)
