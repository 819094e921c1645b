import pytest
import torch
import torch.nn.functional as F

from leafseg.ops import (
    channel_gate,
    dice_ce_sums,
    norm_depthwise,
    resample_mixing,
    upsample_argmax,
    upsampled_conv3x3,
)


def test_resampling_to_the_native_size_changes_nothing():
    weight, bias = torch.randn(24, 24), torch.randn(24)
    new_weight, new_bias = resample_mixing(weight, bias, 24)
    assert torch.equal(new_weight, weight) and torch.equal(new_bias[:, 0], bias)


@pytest.mark.parametrize("length", [1, 2, 7, 16, 17, 100])
def test_resampled_mixing_is_resize_mix_resize(length):
    def resize(x, size):
        return F.interpolate(
            x[None, None, None], (1, size), mode="bilinear", antialias=True
        ).flatten()

    weight, bias, x = (torch.randn(s, dtype=torch.float64) for s in ((16, 16), 16, length))
    new_weight, new_bias = resample_mixing(weight, bias, length)
    expected = resize(weight @ resize(x, 16) + bias, length)
    torch.testing.assert_close(new_weight @ x + new_bias[:, 0], expected)
    torch.testing.assert_close(new_weight.sum(1), resize(weight.sum(1), length))


def test_resampling_stays_in_fp32_under_autocast():
    weight, bias = torch.randn(128, 128), torch.randn(128)
    with torch.autocast("cpu", torch.bfloat16):
        inside, _ = resample_mixing(weight, bias, 300)
    assert torch.equal(inside, resample_mixing(weight, bias, 300)[0])


@pytest.mark.parametrize(
    ("height", "width", "scale"), [(1, 1, 16), (3, 5, 16), (4, 1, 2), (2, 3, 3)]
)
def test_upsampled_conv_has_the_values_and_gradients_of_the_long_way(height, width, scale):
    x = torch.randn(2, 6, height, width, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(4, 6, 3, 3, dtype=torch.float64, requires_grad=True)
    long = F.conv2d(F.interpolate(x, scale_factor=scale, mode="bilinear"), weight, padding=1)
    short, seed = upsampled_conv3x3(x, weight, scale), torch.randn_like(long)
    torch.testing.assert_close(short, long)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, weight), seed) for y in (short, long)))


@pytest.mark.parametrize("seed", range(12))
def test_upsample_argmax_is_the_argmax_of_resized_logits(seed):
    torch.manual_seed(seed)
    classes, height, width, *size = torch.randint(2, 700, (5,)).tolist()
    logits = torch.randn(2, 2 + classes % 5, 1 + height % 40, 1 + width % 40)
    exact = F.interpolate(logits.double(), size, mode="bilinear")
    mask = upsample_argmax(logits.to(memory_format=torch.channels_last), size)
    assert mask.dtype == torch.uint8
    assert (exact.amax(1) - exact.gather(1, mask[:, None].long())[:, 0]).max() < 1e-4


def test_upsample_argmax_never_stores_a_plane_of_full_size():
    sizes = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            out = func(*args, **kwargs or {})
            sizes.append(out.nbytes if isinstance(out, torch.Tensor) else 0)
            return out

    with Watch():
        upsample_argmax(torch.randn(1, 3, 32, 32), (2000, 2000))
    assert max(sizes) == 2000 * 2000


def test_the_definitions_compile_as_one_graph_under_autocast():
    def chain(x, weight, vector, target):
        x = norm_depthwise(channel_gate(x, x[:, None, :, 0, 0]), vector, vector, weight, vector)
        return dice_ce_sums(x, target), upsample_argmax(x, (20, 31))

    args = (
        torch.randn(2, 3, 5, 7),
        torch.randn(3, 1, 5, 5),
        torch.randn(3),
        torch.ones(2, 5, 7).long(),
    )
    with torch.autocast("cpu", torch.bfloat16):
        compiled = torch.compile(chain, fullgraph=True, backend="aot_eager")(*args)
        torch.testing.assert_close(compiled, chain(*args))
