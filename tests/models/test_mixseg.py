import pytest
import torch
import torch.nn.functional as F
from helpers import TINY, randomised

from leafseg import create_model
from leafseg.layers import LOM, MixTransformer, PositionIndexer
from leafseg.models.summary import count_flops, count_parameters


def test_folded_decoder_is_the_papers():
    model = randomised(create_model("mixseg_t").double())
    features, decoder = model.forward_features(torch.randn(2, 3, 64, 96).double()), model.decoder
    joined = torch.cat([F.interpolate(features[i], (32, 48), mode="bilinear") for i in (0, 3)], 1)
    expected = decoder.pw2(decoder.dw2(decoder.pw1(decoder.dw1(joined))))
    torch.testing.assert_close(decoder(features), expected)


@pytest.mark.parametrize("indexer", [False, True])
@pytest.mark.parametrize("lom", [False, True])
def test_ablation_switches(indexer, lom):
    model = create_model("mixseg_s", position_indexer=indexer, lom=lom)
    kinds = [type(module) for module in model.modules()]
    assert kinds.count(PositionIndexer) == indexer * kinds.count(MixTransformer) == indexer * 10
    assert kinds.count(LOM) == 4 * lom
    assert model(torch.randn(1, 3, 64, 65)).shape == (1, 3, 64, 65)


def test_sizes_follow_the_paper():
    models = [create_model(f"mixseg_{size}") for size in "tsml"]
    widths = [model.feature_info.channels() for model in models]
    assert widths == [[32, 64, 160, 256]] * 2 + [[64, 128, 256, 512]] * 2
    counts = [count_parameters(model) for model in models]
    assert counts == sorted(set(counts)) and counts[0] < 1.9e6
    assert 1e9 < count_flops(models[0].eval(), torch.zeros(1, 3, 512, 512)) < 8e9


@torch.no_grad()
def test_an_export_runs_at_another_odd_size():
    model, free = randomised(create_model("mixseg_t", **TINY)), torch.export.Dim.DYNAMIC
    program = torch.export.export(
        model, (torch.randn(2, 3, 512, 512),), dynamic_shapes=({0: free, 2: free, 3: free},)
    )
    x = torch.randn(3, 3, 131, 77)
    torch.testing.assert_close(program.module()(x), model(x))


@pytest.mark.sweep
def test_inductor_gives_the_same_logits_and_gradients():
    model, x = create_model("mixseg_t", **TINY), torch.randn(2, 3, 70, 96)
    results = []
    for run in (model, torch.compile(model, fullgraph=True)):
        logits = run(x)
        results.append((logits, torch.autograd.grad(logits.square().mean(), model.parameters())))
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-2)
