import numpy as np
import pytest
from helpers import ByColour, iou, painted

from leafseg import Predictor, evaluate, open_dataset
from leafseg.data.render import render_leaf


@pytest.mark.parametrize("seed", range(8))
def test_tiles_cover_any_shape_without_seams(seed):
    rng = np.random.default_rng(seed)
    shape, zoom = rng.integers(20, 400, 2), int(rng.integers(1, 4))
    mask = np.kron(rng.integers(1, 3, shape // 6 + 1), np.ones((6, 6), int))[: shape[0], : shape[1]]
    sure = ByColour()
    for parameter in sure.parameters():
        parameter.data *= 20
    tiled = Predictor(sure, size=64, tile=64 * zoom)(painted(mask)).mask
    # Enlarging by 3 rounds the blocks' corners, by a pixel each.
    assert (tiled != mask).mean() <= (0.03 if zoom == 3 or mask.size <= (64 * zoom) ** 2 else 0)


def test_tiny_lesions_survive_only_in_tiles():
    mask = np.pad(np.ones((900, 1100), int), 150)
    mask[200:1000:100, 203:1200:100] = 2
    assert Predictor(ByColour(), size=128)(painted(mask)).lesion_count == 0
    assert (Predictor(ByColour(), size=128, tile=128)(painted(mask)).mask == mask).all()


def test_the_packaged_model_finds_the_same_leaf_in_tiles():
    scene = render_leaf(3, (700, 900), diseases=["blight"], backgrounds=["paper"])
    mask = Predictor("mixseg_t", tile=512)(scene.photo).mask
    assert iou(mask > 0, scene.mask > 0) > 0.97 and iou(mask == 2, scene.mask == 2) > 0.8


def test_tiles_lose_under_two_points_on_coffee(real_data):
    data = open_dataset(real_data / "coffee", "val").spread(25)
    whole, tiled = (evaluate(Predictor(tile=tile), data, "all").iou for tile in (None, 1024))
    assert tiled["lesion"] > whole["lesion"] - 0.02
