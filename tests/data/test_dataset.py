import numpy as np
import pytest
import torch
from helpers import blocks, photo, save
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from leafseg import open_dataset
from leafseg.data.augment import AUGMENTATIONS
from leafseg.data.render import BACKGROUNDS, DISEASES, render_leaf


def test_a_plain_loader_batches_it_under_spawn(leaves):
    data = open_dataset(leaves, "train", size=64)
    loader = DataLoader(data, batch_size=4, num_workers=1, multiprocessing_context="spawn")
    images, masks = next(iter(loader))
    assert images.shape == (4, 3, 64, 64) and masks.shape == (4, 64, 64)
    assert masks.dtype == torch.int64 and torch.equal(images[1], data[1][0])


def test_another_aspect_ratio_is_padded_with_ignored_pixels():
    for i, shape in enumerate([(48, 96), (48, 96), (96, 64)]):
        save(f"d/images/{i}.jpg", photo(i, shape))
        save(f"d/masks/{i}.png", blocks(shape))
    data = open_dataset("d", size=90)
    assert data[0][1].shape == data[2][1].shape == (64, 128)
    assert 255 not in data[0][1] and (data[2][1][:, 64:] == 255).all()


def test_a_transform_moves_photo_and_mask_together(leaves):
    plain = open_dataset(leaves, size=64)[0]
    flipped = open_dataset(leaves, size=64, transform=v2.RandomHorizontalFlip(1))[0]
    assert all(torch.equal(a.flip(-1), b) for a, b in zip(plain, flipped, strict=True))


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_an_augmentation_is_seeded_and_keeps_the_mask_on_its_photo(name):
    mask = blocks().repeat(4, 0).repeat(4, 1)
    picture = np.uint8([[21, 23, 25], [41, 171, 45], [201, 43, 45]])[mask]
    changed = False
    for seed in range(4):
        new, ids = AUGMENTATIONS[name](np.random.default_rng(seed), picture, mask)
        assert (new == AUGMENTATIONS[name](np.random.default_rng(seed), picture, mask)[0]).all()
        assert new.dtype == np.uint8 and set(ids.ravel()) <= {0, 1, 2, 255}
        red, green = new[..., 0].astype(int), new[..., 1].astype(int)
        seen = np.where(red - green > 50, 2, green - red > 45)
        assert (seen == ids)[ids != 255].mean() > 0.98
        changed |= not np.array_equal(new, picture)
    assert changed


@pytest.mark.parametrize("disease", [*DISEASES, None])
def test_rendered_leaves_are_seeded_and_labelled(disease):
    for seed, background in enumerate(BACKGROUNDS):
        scene = render_leaf(seed, (150, 201), diseases=[disease], backgrounds=[background])
        assert scene.photo.shape == (150, 201, 3) and 0.03 < (scene.mask > 0).mean() < 0.8
        assert (scene.mask == 2).any() == (disease is not None)
    again = render_leaf(seed, (150, 201), diseases=[disease], backgrounds=[background])
    assert (again.photo == scene.photo).all()
