"""Each Triton kernel against its PyTorch definition on a GPU, forward and backward, in bf16.

    python examples/benchmark_ops.py

An op whose kernel passes tests/ops/test_kernels.py on the GPU and wins every row here may be
added to PROVEN in leafseg/ops/dispatch.py, which switches it on by default.
"""

from functools import partial

import torch
from triton.testing import do_bench

from leafseg import ops
from leafseg.models.card import markdown_table


def random(*shape):
    x = torch.randn(shape, device="cuda", dtype=torch.bfloat16)
    return (x.to(memory_format=torch.channels_last) if x.ndim == 4 else x).requires_grad_()


def cases(batch):
    for channels, side in ((32, 128), (256, 16)):
        x = random(batch, channels, side, side)
        yield ops.channel_gate, x, random(batch, 2, channels)
        scale, shift, bias = (random(channels) for _ in range(3))
        yield ops.norm_depthwise, x, scale, shift, random(channels, 1, 5, 5), bias
    logits = random(batch, 3, 512, 512).contiguous()
    yield ops.dice_ce_sums, logits, logits.argmax(1)
    yield ops.upsample_argmax, logits, (1500, 2000)


def both_ways(op, args, kernel):
    outputs = op(*args, kernel=kernel)
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    if outputs := [out for out in outputs if out.requires_grad]:
        inputs = [arg for arg in args if getattr(arg, "requires_grad", False)]
        torch.autograd.grad(outputs, inputs, [out.detach() for out in outputs])


if __name__ == "__main__":
    rows = []
    for batch in (1, 16):
        for op, *args in cases(batch):
            plain, fused = (do_bench(partial(both_ways, op, args, on)) for on in (False, True))
            rows.append((op.__name__, tuple(args[0].shape), f"{plain:.3f}", f"{fused:.3f}"))
    print(torch.cuda.get_device_name())
    print(markdown_table(("Op", "Input", "Definition (ms)", "Kernel (ms)"), rows))
