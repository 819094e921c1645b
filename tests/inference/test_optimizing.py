import copy
import os
import pickle

import pytest
import torch
from helpers import TINY, python, randomised, same_weights
from torch import nn

from leafseg import Predictor, create_model, evaluate, optimize, save_model
from leafseg.data.render import render_leaf
from leafseg.errors import UsageError
from leafseg.inference import kernel_trials, optimizing, sessions
from leafseg.inference.checking import MismatchError
from leafseg.inference.devices import fastest_dtype
from leafseg.inference.folding import fold
from leafseg.layers import ECA
from leafseg.ops import dispatch

pytestmark = pytest.mark.filterwarnings("error:This model runs without folds")
needs_bf16 = pytest.mark.skipif(
    fastest_dtype(torch.device("cpu")) != torch.bfloat16, reason="the CPU has no bf16"
)


@pytest.fixture
def tiny():
    return randomised(create_model("mixseg_t", **TINY))


@torch.no_grad()
@pytest.mark.parametrize("form", ["torch", "torch-cpu", "onnxruntime", "openvino"])
@pytest.mark.parametrize(
    "name", ["mixseg_n", "mixseg_t", "manet_mitb0_pab", "manet_regnety006_eca"]
)
def test_folds_are_exact_and_leave_no_batchnorm(name, form):
    model, x = randomised(create_model(name)).double(), torch.randn(2, 3, 75, 130).double()
    folded = fold(model, x[:1, :, :32, :32], form)
    torch.testing.assert_close(folded(x), model(x), atol=1e-9, rtol=1e-9)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())


def test_a_batchnorm_stays_where_its_input_has_another_reader():
    class Shortcut(nn.Sequential):
        def forward(self, x):
            return self[1](x := self[0](x)) + x

    model = randomised(Shortcut(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)))
    x = torch.randn(1, 3, 8, 8)
    torch.testing.assert_close(fold(model, x, "torch")(x), model(x))


@pytest.mark.parametrize(
    "runtime",
    ["torch", "onnxruntime", "openvino", pytest.param("compile", marks=pytest.mark.sweep)],
)
def test_trained_weights_give_the_same_logits_at_any_size(runtime):
    model = create_model("mixseg_t", pretrained=True)
    fast = optimize(model, (96, 128), runtime, "fp32")
    for shape in [(3, 3, 96, 128), (1, 3, 77, 50)]:
        x = torch.randn(shape)
        torch.testing.assert_close(fast(x), model(x), atol=1e-4, rtol=0)
    assert (fast.runtime, fast.precision, fast.classes) == (runtime, "fp32", model.classes)


def test_the_original_stays_trainable_and_the_copy_is_its_own(tiny):
    before, x = copy.deepcopy(tiny.train()), torch.randn(1, 3, 64, 64)
    fast = optimize(tiny, 64, "torch")
    assert tiny.training and same_weights(tiny, before)
    first = fast.train()(x)
    tiny(x).sum().backward()
    torch.optim.SGD(tiny.parameters(), 1.0).step()
    assert torch.equal(fast(x), first) and first.dtype == torch.float32 and not first.requires_grad
    assert torch.equal(pickle.loads(pickle.dumps(fast))(x), first)
    with pytest.raises(UsageError, match="whole model"):
        save_model(fast, "m")


def test_the_callers_autocast_and_inference_mode_change_nothing():
    model, x = randomised(create_model("manet_regnetx006_se")), torch.randn(1, 3, 64, 64)
    with torch.inference_mode(), torch.autocast("cpu"):
        logits = optimize(model, 64, "torch", "fp32")(x)
    torch.testing.assert_close(logits, model(x), atol=1e-4, rtol=1e-4)


def test_a_network_that_cannot_take_channels_last():
    class Flat(nn.Conv2d):
        def forward(self, x):
            return super().forward(x).view(len(x), -1)

    model, x = Flat(3, 2, 3), torch.randn(1, 3, 32, 32)
    torch.testing.assert_close(optimize(model, 32, "torch")(x), model(x))


def test_a_change_that_folds_would_lose_turns_them_off(tiny):
    tiny.encoder.stages[0].embed.register_forward_hook(lambda *args: 2 * args[2])
    with pytest.warns(UserWarning, match="without folds"):
        fast = optimize(tiny, 64, "torch", "fp32")
    x = torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(fast(x), tiny(x), atol=1e-4, rtol=1e-4)


def test_a_precision_that_spoils_the_logits_is_never_handed_back(monkeypatch):
    model = nn.Sequential(nn.Conv2d(3, 1, 1), nn.Conv2d(1, 1, 1))
    model[0].bias.data[0], model[1].weight.data[0], model[1].bias.data[0] = 200, 1, -200
    monkeypatch.setattr(optimizing, "fastest_dtype", lambda _: torch.bfloat16)
    assert optimize(model, 32, "torch").precision == "fp32"
    with pytest.raises(MismatchError, match="torch at bf16"):
        optimize(model, 32, "torch", "bf16")


def test_auto_takes_the_fastest_runtime_that_is_right(tiny, monkeypatch):
    times = {"openvino": 1, "onnxruntime": 2, "torch": 3}
    monkeypatch.setattr(optimizing, "latency_ms", lambda fast, _: times[fast.runtime])
    monkeypatch.setattr(sessions, "_openvino", lambda *_: lambda x: 0 * x)
    with pytest.warns(UserWarning, match="openvino.*logits are off"):
        assert optimize(tiny, 64).runtime == "onnxruntime"


def test_a_missing_runtime_names_its_extra(tiny, monkeypatch):
    monkeypatch.setattr(sessions, "find_spec", lambda _: None)
    assert optimize(tiny, 64).runtime == "torch"
    with pytest.raises(UsageError, match=r"\[openvino\]"):
        optimize(tiny, 64, "openvino")


@pytest.mark.parametrize(
    ("error", "fused_ms", "kept"), [(0, 1, True), (0, 3, False), (1, 1, False), (None, 1, False)]
)
def test_a_kernel_is_kept_only_if_it_is_right_and_faster(error, fused_ms, kept, monkeypatch):
    class Gate(ECA):
        def forward(self, x):
            return x + error if self.kernel else x

    monkeypatch.setattr(dispatch, "DEVICES", ("cpu",))
    monkeypatch.setattr(
        kernel_trials, "latency_ms", lambda run, *_: fused_ms if run.keywords["kernel"] else 2
    )
    fast = optimize(nn.Sequential(nn.Conv2d(3, 1, 1), Gate(8)), 32, "torch", "fp32")
    assert fast.kernels == ("channel_gate",) * kept and fast.run.model[1].kernel is kept


def test_nothing_starts_telemetry(tmp_path):
    code = """
import sys
from leafseg.inference.sessions import import_runtime
import_runtime("onnxruntime"), import_runtime("openvino").Core()
print([name for name in sys.modules if name.startswith("openvino_telemetry")])
"""
    env = {k: v for k, v in os.environ.items() if k not in ("ORT_DISABLE_TELEMETRY", "CI")}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert python("-c", code, env=env) == "[]\n"
    assert not list(tmp_path.iterdir())  # each would store an identifier there


def test_a_predictor_records_its_precision():
    photo = render_leaf(1, diseases=["blight"]).photo
    exact, rough = (Predictor(device="cpu", size=256, precision=p)(photo) for p in ("fp32", "bf16"))
    assert Predictor().model.precision == exact.precision == "fp32" and rough.precision == "bf16"
    assert rough.severity == pytest.approx(exact.severity, abs=0.2)


@needs_bf16
def test_bf16_costs_little_lesion_iou(real_data, tmp_path):
    for kind in ("images", "annotations"):
        (tmp_path / kind).symlink_to(real_data / "coffee" / kind / "val")
    classes = real_data / "coffee/classes.yaml"
    exact, rough = (
        evaluate(Predictor(device="cpu", precision=p), tmp_path, classes=classes).iou
        for p in ("fp32", "bf16")
    )
    assert exact["lesion"] - rough["lesion"] < 0.002


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("runtime", ["torch", "compile"])
def test_on_a_gpu(runtime):
    model, x = (
        create_model("mixseg_t", pretrained=True).cuda(),
        torch.randn(4, 1, 3, 256, 256).cuda(),
    )
    fast = optimize(model, 256, runtime)
    for logits, photo in zip([fast(photo) for photo in x], x, strict=True):
        torch.testing.assert_close(logits, model(photo), atol=0.3, rtol=0.05)
    assert Predictor(fast)(render_leaf(1).photo).severity is not None
