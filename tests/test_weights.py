"""The packaged checkpoints: that they still compute what they did, and score what they claim."""

import pytest
import torch

from leafseg import Predictor, create_model, evaluate, list_models

GOLDEN = {
    "mixseg_n.field": [6.151, 8.428, -3.028, -5.671, -11.194, -8.693],
    "mixseg_t.field": [5.618, 6.722, -4.501, -6.645, -11.172, -10.806],
}


def test_every_packaged_checkpoint_has_golden_logits():
    assert list(GOLDEN) == list_models(["mixseg_*", "manet_*"], pretrained=True)


@torch.no_grad()
@pytest.mark.parametrize("name", GOLDEN)
def test_golden_logits(name):
    y, x = torch.meshgrid(torch.arange(150.0), torch.arange(203.0), indexing="ij")
    waves = torch.stack([(x / 17).sin(), (y / 29).cos(), ((x + y) / 7).sin()])[None]
    logits = create_model(name)(waves)[0, :, 20::100, 100::150].flatten()
    assert logits.tolist() == pytest.approx(GOLDEN[name], abs=0.01)


@pytest.mark.parametrize("name", GOLDEN)
def test_the_cards_coffee_scores_are_true(name, real_data):
    scores = evaluate(Predictor(name, device="cpu"), real_data / "coffee", "val")
    claimed = create_model(name).pretrained_cfg["metrics"]["coffee val"]
    assert scores.iou == pytest.approx(claimed["iou"], abs=1e-3)
    assert scores.iou["lesion"] > 0.78 and scores.iou["leaf"] > 0.98
