"""The packaged checkpoints: that they still compute what they did, and score what they claim."""

import pytest
import torch

from leafseg import Predictor, create_model, evaluate, list_models

GOLDEN = {
    "manet_mitb0_eca.field": [5.473, 6.266, -2.258, -3.137, -7.085, -6.666],
    "mixseg_n.field": [4.47, 5.744, -2.484, -3.347, -8.958, -6.637],
    "mixseg_t.field": [5.708, 3.842, -1.649, -2.041, -12.371, -7.506],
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


@pytest.mark.parametrize("name", GOLDEN)
def test_a_room_has_no_severity_and_a_matt_bench_is_no_leaf(name, real_data):
    predictor, formats = Predictor(name, device="cpu"), real_data / "formats"
    rooms = [predictor(photo).severity for photo in formats.glob("roboflow_masks/**/*.jpg")]
    seedling = predictor(min(formats.glob("roboflow_coco/**/*.jpg")))
    assert rooms == [None] * 4 and seedling.leaf_area < 0.02 * seedling.mask.size
