"""Each layer against its equations, written out in NumPy float64 with no code of leafseg's."""

import numpy as np
import pytest
import torch
from helpers import randomised
from timm.layers import EcaModule, SEModule
from timm.layers.cbam import CbamModule

from leafseg.layers import CBAM, ECA, LOM, MFAB, MMLP, PAB, SE, MixTransformer, PositionIndexer


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def conv(x, w, name):
    """A zero-padded convolution of (C, H, W), as a sum of shifted maps."""
    kernel = w[f"{name}.weight"]
    side, (channels, height, width) = kernel.shape[-1], x.shape
    padded = np.pad(x, ((0, 0), (side // 2,) * 2, (side // 2,) * 2))
    out = 0
    for i, j in np.ndindex(side, side):
        shifted, tap = padded[:, i : i + height, j : j + width], kernel[:, :, i, j]
        dense = tap.shape[1] == channels
        out = out + (np.einsum("oc,chw->ohw", tap, shifted) if dense else tap[..., None] * shifted)
    return out + w.get(f"{name}.bias", np.zeros(1))[:, None, None]


def conv_bn(x, w, name):
    mean, var, gain, bias = (
        w[f"{name}.bn.{key}"][:, None, None]
        for key in ("running_mean", "running_var", "weight", "bias")
    )
    return (conv(x, w, f"{name}.conv") - mean) / np.sqrt(var + 1e-5) * gain + bias


def group_norm(x, w, name):
    gain, bias = (w[f"{name}.{key}"][:, None, None] for key in ("weight", "bias"))
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * gain + bias


def excite(pooled, w, name=""):
    return conv(relu(conv(pooled, w, f"{name}fc1")), w, f"{name}fc2")


def average(x):
    return x.mean((1, 2), keepdims=True)


def eca(w, x):
    return x * sigmoid(np.correlate(x.mean((1, 2)), w["conv.weight"][0, 0], "same"))[:, None, None]


def se(w, x):
    return x * sigmoid(excite(average(x), w))


def cbam(w, x):
    peak = x.max((1, 2), keepdims=True)
    x = x * sigmoid(excite(average(x), w, "channel.") + excite(peak, w, "channel."))
    return x * sigmoid(conv_bn(np.stack([x.mean(0), x.max(0)]), w, "spatial.conv"))


def pab(w, x):
    q, k, v = (conv(x, w, name).reshape(-1, x[0].size) for name in ("query", "key", "value"))
    gathered = np.empty_like(v)
    for position in range(x[0].size):
        weights = np.exp(q[:, position] @ k / np.sqrt(len(q)))
        gathered[:, position] = v @ weights / weights.sum()
    return conv(x + gathered.reshape(x.shape), w, "out")


def mfab(w, deep, skip):
    x = relu(conv_bn(relu(conv_bn(deep, w, "project.0")), w, "project.1"))
    x = x.repeat(2, 1).repeat(2, 2)
    z = sigmoid(excite(average(x), w, "deep_gate."))
    z = z + sigmoid(excite(average(skip), w, "skip_gate."))
    return relu(conv_bn(relu(conv_bn(np.concatenate([x * z, skip]), w, "conv1")), w, "conv2"))


def mmlp(w, x, name=""):
    def linear(equation, layer, x, axis):
        bias = np.expand_dims(w[f"{name}{layer}.bias"], [a for a in range(3) if a != axis])
        return np.einsum(equation, w[f"{name}{layer}.weight"], x) + bias

    branches = [
        linear("ih,chw->ciw", "mix_h", x, 1),
        linear("iw,chw->chi", "mix_w", x, 2),
        linear("ic,chw->ihw", "mix_c", x, 0),
    ]
    return linear("ic,chw->ihw", "fuse", np.concatenate(branches), 0)


def mix_transformer(w, x):
    y = group_norm(x, w, "norm1")
    x = x + conv(y, w, "dw3") + conv(y, w, "dw5")
    return x + mmlp(w, group_norm(x, w, "norm2"), "mmlp.")


def position_indexer(w, x):
    return x + conv(x, w, "dw")


def lom(w, x):
    return x + conv_bn(relu(conv_bn(relu(conv_bn(x, w, "widen")), w, "dw")), w, "narrow")


MAP = (32, 6, 10)
CASES = [
    (lambda: ECA(32), eca, [MAP]),
    (lambda: SE(32), se, [MAP]),
    (lambda: CBAM(32), cbam, [MAP]),
    (lambda: PAB(32), pab, [MAP]),
    (lambda: MFAB(24, 32, 12), mfab, [(24, 3, 5), MAP]),
    (lambda: MMLP(32, (6, 10)), mmlp, [MAP]),
    (lambda: MixTransformer(32, (6, 10)), mix_transformer, [MAP]),
    (lambda: PositionIndexer(32), position_indexer, [MAP]),
    (lambda: LOM(32), lom, [MAP]),
]


@pytest.mark.parametrize(("make", "equations", "shapes"), CASES, ids=[c[1].__name__ for c in CASES])
def test_layer_follows_its_equations(make, equations, shapes):
    layer = randomised(make().double())
    inputs = [torch.randn(2, *shape, dtype=torch.float64) for shape in shapes]
    weights = {key: tensor.numpy() for key, tensor in layer.state_dict().items()}
    expected = [equations(weights, *(x[n].numpy() for x in inputs)) for n in range(2)]
    np.testing.assert_allclose(layer(*inputs).detach(), expected, atol=1e-11)


@pytest.mark.parametrize("layer", [ECA, SE, CBAM, PAB, MixTransformer, MMLP, PositionIndexer, LOM])
@pytest.mark.parametrize("shape", [(1, 3, 7, 5), (2, 20, 1, 70)])
def test_channels_alone_make_a_layer_for_any_map(layer, shape):
    module, x = layer(shape[1]), torch.randn(shape)
    out = module(x)
    out.square().sum().backward()
    assert out.shape == x.shape
    assert all(p.grad is not None and p.grad.isfinite().all() for p in module.parameters())


def test_mfab_follows_an_odd_skip():
    assert MFAB(8, 4, 6)(torch.randn(1, 8, 3, 4), torch.randn(1, 4, 5, 7)).shape == (1, 6, 5, 7)


@pytest.mark.parametrize(("ours", "theirs"), [(ECA, EcaModule), (SE, SEModule), (CBAM, CbamModule)])
@pytest.mark.parametrize("channels", [24, 256])
def test_gates_take_timms_weights_and_match(ours, theirs, channels):
    reference, layer, x = (
        randomised(theirs(channels)),
        ours(channels),
        torch.randn(2, channels, 5, 7),
    )
    layer.load_state_dict(reference.state_dict())
    torch.testing.assert_close(layer.eval()(x), reference(x))


@pytest.mark.parametrize(("channels", "size"), [(16, 3), (64, 3), (128, 5), (512, 5), (2048, 7)])
def test_eca_kernel_adapts(channels, size):
    assert ECA(channels).conv.kernel_size == (size,)


def test_parameter_counts_are_the_papers():
    matrices = [p.numel() for p in MMLP(8, (5, 7)).parameters() if p.ndim == 2]
    assert sum(matrices) == 5**2 + 7**2 + 8**2 + 3 * 8**2  # equation 5
    assert sum(p.numel() for p in PositionIndexer(8).parameters()) == 3**2 * 8  # equation 9
