import pytest
import torch
import torch.nn.functional as F

from leafseg.ops import resample_mixing, upsampled_conv3x3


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
