"""Each Triton kernel against its op's definition: on a GPU, or else in Triton's interpreter."""

import os

import pytest
import torch
from helpers import ROOT, TINY, python, randomised

from leafseg import create_model, ops
from leafseg.layers import ECA, MFAB, SE, MixTransformer
from leafseg.ops import dispatch
from leafseg.training.losses import SumOfLosses

triton = pytest.importorskip("triton")
INTERPRETED, GPU = os.environ.get("TRITON_INTERPRET") == "1", torch.cuda.is_available()
DEVICE = "cuda" if GPU and not INTERPRETED else "cpu"
runs_kernels = pytest.mark.skipif(not (GPU or INTERPRETED), reason="run in the interpreter's test")
if INTERPRETED and torch.__version__ < "2.14":  # whose wrap_triton refuses interpreted kernels
    torch.library.wrap_triton = lambda kernel: kernel
# The interpreter computes bf16 wrongly.
DTYPES = [torch.float32, torch.float16] + [torch.bfloat16] * (DEVICE == "cuda")
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "strided": lambda x: x.repeat_interleave(2, 3)[..., ::2],
}


@pytest.fixture(autouse=True)
def _kernels_run_here(monkeypatch):
    monkeypatch.setattr(dispatch, "DEVICES", (DEVICE,))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture(params=[(2, 35, 7, 11), (1, 3, 9, 1), (3, 2, 1, 1)], ids=str)
def shape(request):
    return request.param


@pytest.fixture(params=[(d, name) for d in DTYPES for name in LAYOUTS], ids=str)
def x(request, shape):
    dtype, layout = request.param
    return LAYOUTS[layout]((2 * torch.randn(shape) + 1).to(DEVICE, dtype))


def random(*shape):
    return torch.randn(shape, device=DEVICE)


def agree(op, *args):
    """Values and every gradient, against the definition in float64."""

    def run(kernel, cast):
        inputs = [cast(a.detach()).requires_grad_() if a.is_floating_point() else a for a in args]
        outputs = op(*inputs, kernel=kernel)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        torch.manual_seed(1)
        sum((out * random(*out.shape)).sum() for out in outputs).backward()
        return [*outputs, *(a.grad for a in inputs if a.requires_grad)]

    tolerance = max(1e-4, 4 * torch.finfo(args[0].dtype).eps)
    for ours, exact in zip(run(True, lambda a: a), run(False, torch.Tensor.double), strict=True):
        assert ours.shape == exact.shape
        assert (ours - exact).abs().max() <= tolerance * max(exact.abs().max(), 1)


@runs_kernels
@pytest.mark.parametrize("gates", [1, 2])
def test_channel_gate(x, gates):
    agree(ops.channel_gate, x, random(len(x), gates, x.shape[1]).to(x.dtype))


@runs_kernels
def test_norm_depthwise(x):
    c, k = x.shape[1], 5 if x.dtype == torch.float32 else 3
    agree(ops.norm_depthwise, x, random(c), random(c), random(c, 1, k, k), random(c))


@runs_kernels
@pytest.mark.parametrize("ids", [torch.uint8, torch.int64])
def test_dice_ce_sums(x, ids):
    target = torch.randint(x.shape[1], x[:, 0].shape, device=DEVICE, dtype=ids)
    target[0, :3] = 255
    agree(ops.dice_ce_sums, x, target)
    target[-1, -1] = 99
    assert ops.dice_ce_sums(x, target, kernel=True)[3].isnan()


@runs_kernels
@pytest.mark.parametrize("size", [(23, 37), (5, 1)])
def test_upsample_argmax(x, size):
    mask = ops.upsample_argmax(x, size, kernel=True)
    exact = torch.nn.functional.interpolate(x.double(), size, mode="bilinear")
    assert mask.dtype == torch.uint8
    assert (exact.amax(1) - exact.gather(1, mask[:, None].long())[:, 0]).max() < 1e-4


def users():
    maps = random(2, 8, 5, 6), random(2, 4, 10, 12)
    return [
        (ECA(8), maps[:1], "channel_gate"),
        (SE(8), maps[:1], "channel_gate"),
        (MFAB(8, 4, 4), maps, "channel_gate"),
        (MixTransformer(8, 4), maps[:1], "norm_depthwise"),
        (SumOfLosses("ce+dice"), (maps[0], maps[0].argmin(1)), "dice_ce_sums"),
    ]


@runs_kernels
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("user", range(5))
def test_layers_and_losses_run_kernels_when_told_to_and_not_by_default(user, mixed, monkeypatch):
    launches, launch = [], triton.KernelInterface.__getitem__
    monkeypatch.setattr(
        triton.KernelInterface, "__getitem__", lambda *args: launches.append(1) or launch(*args)
    )
    module, inputs, op = users()[user]
    module, results = randomised(module).to(DEVICE), []
    for module.kernel in (None, True):
        first = inputs[0].clone().requires_grad_()
        with torch.autocast(DEVICE, torch.float16, enabled=mixed):
            out = module(first, *inputs[1:])
        out.float().square().sum().backward()
        assert (len(launches) >= 2) == bool(module.kernel or op in dispatch.PROVEN)
        results.append((out, first.grad))
    tolerance = 3e-2 if mixed else 1e-4
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
@pytest.mark.parametrize("user", range(5))
def test_kernels_under_torch_compile(user):
    module, inputs, _ = users()[user]
    module, first = randomised(module).cuda(), inputs[0].requires_grad_()
    module.kernel = True
    outs = [run(*inputs) for run in (module, torch.compile(module, fullgraph=True))]
    results = [(out, torch.autograd.grad(out.square().sum(), first)) for out in outs]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.skipif(INTERPRETED, reason="needs the compiler")
def test_a_compiled_graph_has_the_kernels_and_an_export_has_none():
    model, x = create_model("mixseg_t", **TINY).eval().to(DEVICE), random(1, 3, 64, 64)
    for module in model.modules():
        module.kernel = True
    for strict in (False, True):
        assert (
            "ops.leafseg" not in torch.export.export(model, (x,), strict=strict).graph_module.code
        )
    graphs = []
    capture = lambda graph, _: graphs.append(graph.code) or (lambda *_: [x] * 9)  # noqa: E731
    torch.compile(model, backend=capture, fullgraph=True)(x)
    assert graphs[0].count("ops.leafseg.norm_depthwise") == 4


@pytest.mark.skipif(INTERPRETED or GPU, reason="the kernels run in this process")
def test_in_the_interpreter():
    env = os.environ | {"TRITON_INTERPRET": "1"}  # it must be set before Triton is imported
    env.pop("PYTEST_XDIST_WORKER", None)
    report = python("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, env=env, cwd=ROOT)
    assert int(report.split(" passed")[0].split()[-1]) > 100


@pytest.mark.skipif(INTERPRETED, reason="needs the compiler")
@pytest.mark.parametrize("capability", [80, 90])
def test_every_launch_compiles_for_a_gpu(capability, monkeypatch):
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import mangle_type

    built = set()

    def build(kernel, *args, **_):
        pairs = list(zip(kernel.params, args, strict=True))
        # Triton also turns an argument of 1 into a constant.
        fixed = {p.name: a for p, a in pairs if p.is_constexpr or (type(a) is int and a == 1)}
        types = {p.name: "constexpr" if p.name in fixed else mangle_type(a) for p, a in pairs}
        source = triton.compiler.ASTSource(kernel, types, fixed)
        assert triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"]
        built.add((kernel.module, kernel.__name__))

    monkeypatch.setattr(triton.JITFunction, "run", build)
    maps = random(2, 3, 9, 11).bfloat16().to(memory_format=torch.channels_last), random(2, 3, 1, 1)
    for x in (m.requires_grad_() for m in maps):
        ops.upsample_argmax(x, (x.shape[2], 20), True)
        ops.channel_gate(x, random(2, 2, 3), True).sum().backward()
        ops.dice_ce_sums(x, x.argmax(1), kernel=True)[3].backward()
        weights = random(3), random(3), random(3, 1, 5, 5), random(3)
        ops.norm_depthwise(x, *weights, kernel=True).sum().backward()
    assert len(built) == 8
