"""What every model promises. `pytest -m sweep` holds every name in the registry to it."""

import copy

import pytest
import torch
from helpers import same_weights

from leafseg import create_model, list_models, save_model
from leafseg.inference.folding import fold
from leafseg.models.summary import count_parameters, parameters_of

# Every family, every attention block, and each kind of encoder.
DEFAULT = {
    *("mixseg_n", "mixseg_t", "manet_mitb0_eca", "manet_pvtv2b0_cbam"),
    *("manet_regnetx006_pab", "manet_regnetx006_se", "deeplabv3plus"),
}
NAMES = [n if n in DEFAULT else pytest.param(n, marks=pytest.mark.sweep) for n in list_models()]


@pytest.fixture(scope="module", params=NAMES)
def built(request):
    torch.manual_seed(0)
    model = create_model(request.param, num_classes=4)
    # Untrained statistics let the activations of a deep encoder grow without bound.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, 3, 128, 128))
    return request.param, model.eval()


@pytest.fixture
def model(built):
    return built[1]


def close(actual, expected, tolerance=1e-3):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max()


@torch.no_grad()
@pytest.mark.parametrize("shape", [(1, 32, 32), (3, 33, 47), (1, 97, 32), (2, 35, 200)])
def test_any_size_and_batch(model, shape):
    x = torch.randn(shape[0], 3, *shape[1:])
    logits = model(x)
    assert logits.shape == (shape[0], 4, *shape[1:]) and logits.isfinite().all()
    assert torch.equal(model.forward_head(model.forward_features(x)), logits)
    close(model(x[:1]), logits[:1])


@pytest.mark.parametrize("mixed", [False, True], ids=["fp32", "bf16"])
def test_trains_on_a_batch_of_one(model, mixed):
    model = copy.deepcopy(model).train()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        logits = model(torch.randn(1, 3, 64, 64 if mixed else 67))
    logits.float().square().mean().backward()
    lacking = [name for name, p in model.named_parameters() if p.grad is None]
    assert not lacking
    assert all(p.grad.isfinite().all() for p in model.parameters())


@torch.no_grad()
def test_channels_last(model):
    x, layout = torch.randn(2, 3, 45, 70), torch.channels_last
    close(copy.deepcopy(model).to(memory_format=layout)(x.to(memory_format=layout)), model(x))


@torch.no_grad()
def test_feature_info_describes_the_features(model):
    features, info = model.forward_features(torch.randn(1, 3, 128, 256)), model.feature_info
    pairs = zip(info.channels(), info.reduction(), strict=True)
    assert [f.shape[1:] for f in features] == [(c, 128 // s, 256 // s) for c, s in pairs]


def test_save_and_load(model, tmp_path):
    loaded = create_model(f"local-dir:{save_model(model, tmp_path / 'model')}")
    x = torch.randn(1, 3, 40, 50)
    assert same_weights(loaded, model) and torch.equal(loaded(x), model(x))


@torch.no_grad()
def test_compiles_as_one_graph(model):
    torch.compiler.reset()
    x = torch.randn(1, 3, 45, 70)
    close(torch.compile(model, fullgraph=True, backend="eager")(x), model(x))


@torch.no_grad()
def test_exports(model):
    x = torch.randn(1, 3, 45, 70)
    close(torch.export.export(model, (x,)).module()(x), model(x))


@torch.no_grad()
def test_folds_keep_the_logits(model):
    # In float64, as a deep untrained encoder magnifies the rounding of fp32.
    model, x = copy.deepcopy(model).double(), torch.randn(1, 3, 45, 70).double()
    close(fold(model, x, "torch-cpu")(x), model(x), 1e-7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@torch.no_grad()
def test_a_gpu_agrees_with_the_cpu(model):
    x = torch.randn(2, 3, 45, 70)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        close(copy.deepcopy(model).cuda()(x.cuda()).cpu(), model(x), 1e-2)


def test_published_size_is_right(built):
    name, model = built
    model = copy.deepcopy(model)
    model.reset_classifier(3)
    assert count_parameters(model) == parameters_of(name)
