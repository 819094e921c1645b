"""Many leaves from few: real ones reshaped, recoloured, and given real or rendered lesions.

A leaf is a uint8 photo and its mask: 0 background, 1 leaf, 2 lesion, 3 leaf or lesion,
and 255 unknown.
"""

from dataclasses import replace

import cv2
import numpy as np

from leafseg.data.render.blade import Blade, draw_blade
from leafseg.data.render.lesions import LOOKS, Look, draw_lesions
from leafseg.data.render.paint import blend, blur, colour, noise

UNSURE = 3
BROWN, RUSTY = ((8, 35), (0.35, 0.8), (0.2, 0.6)), ((10, 34), (0.65, 1), (0.45, 0.95))
TAN, DARK = ((20, 45), (0.15, 0.55), (0.5, 0.85)), ((-30, 30), (0.2, 0.7), (0.08, 0.32))
YELLOW, PALE = ((40, 60), (0.5, 0.95), (0.6, 0.95)), ((48, 68), (0.25, 0.7), (0.65, 0.95))
MORE_LOOKS = [
    Look((15, 120), (0.003, 0.011), 0.15, DARK, BROWN, 0.4, 0.3),  # specks
    Look((8, 70), (0.005, 0.018), 0.12, RUSTY, YELLOW, 0.45, 0.35, 0.2),  # pustules
    Look((1, 12), (0.015, 0.06), 0.15, RUSTY, YELLOW, 0.35, 0.3, 0.2),
    Look((1, 20), (0.007, 0.035), 0.14, TAN, DARK, 0.35, 0.15),  # eye spots
    Look((1, 14), (0.008, 0.05), 0.2, BROWN, DARK, 0.3, 0.15, 0.2),
    Look((1, 25), (0.008, 0.04), 0.3, BROWN, BROWN, 0.3, 0.2, 0.2),
    Look((2, 10), (0.03, 0.14), 0.45, DARK, BROWN, 0.3, 0.3, 0.3),  # blotches
    Look((2, 9), (0.04, 0.15), 0.3, BROWN, YELLOW, 0.3, 0.3, 0.25),
    Look((20, 90), (0.008, 0.05), 0.55, PALE, YELLOW, 0.3, 0.4, 0.08),  # mottle
    Look((3, 14), (0.04, 0.14), 0.55, YELLOW, PALE, 0.3, 0.4, 0.1),
]
ALL_LOOKS = [*LOOKS.values(), *MORE_LOOKS]


def pick(rng, items):
    return items[rng.integers(len(items))]


def tissue(mask):
    return ((mask > 0) & (mask <= UNSURE)).astype(np.uint8)


def depth_of(mask):
    return cv2.distanceTransform(tissue(mask), cv2.DIST_L2, 3)


def shift_colour(picture, degrees, saturation, value):
    hsv = cv2.cvtColor(picture.clip(0, 1), cv2.COLOR_RGB2HSV)
    hsv = cv2.transform(
        hsv, np.array([[1, 0, 0, degrees + 360], [0, saturation, 0, 0], [0, 0, value, 0]])
    )
    hsv[..., 1] = hsv[..., 1].clip(0, 1)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def lesions_of(leaves):
    """Each lesion with a margin of leaf around it, as a picture and a boolean mask."""
    found = []
    for photo, mask in leaves:
        _, ids, stats, _ = cv2.connectedComponentsWithStats((mask == 2).astype(np.uint8))
        for i in np.argsort(-stats[1:, 4])[:5] + 1:
            left, top, width, height, area = stats[i]
            box = np.s_[max(top - 6, 0) : top + height + 6, max(left - 6, 0) : left + width + 6]
            if area > 25 and mask[box].all():
                found.append((photo[box], ids[box] == i))
    return found


def transplant(rng, picture, mask, lesions, length):
    """Move real lesions onto a leaf, several that look alike, at one new size and tint."""
    sites, first = np.argwhere(mask == 1), rng.integers(len(lesions))
    size = length * np.exp(rng.uniform(np.log(0.025), np.log(0.3)))
    tint = rng.normal(-3, 7), rng.uniform(0.6, 1.2), rng.uniform(0.65, 1.25)
    light = (picture[mask == 1].mean() / 0.3) ** 0.5
    for _ in range(1 + int(rng.random() * min(25, 1.2 * length / size))):
        patch, shape = lesions[(first + rng.integers(5)) % len(lesions)]
        zoom = min(size * rng.lognormal(0, 0.35) / max(shape.shape), 3)
        side = int(1.5 * zoom * max(shape.shape)) + 2
        matrix = cv2.getRotationMatrix2D(
            (shape.shape[1] / 2, shape.shape[0] / 2), rng.uniform(0, 360), zoom
        )
        matrix[:, 2] += side / 2 - np.array(shape.shape[::-1]) / 2
        patch = blur(patch / np.float32(255), 0.35 / zoom)
        patch = cv2.warpAffine(patch, matrix, (side, side), borderMode=cv2.BORDER_REPLICATE)
        cover = blur(cv2.warpAffine(np.float32(shape), matrix, (side, side)), 0.5 + zoom)
        top, left = np.maximum(pick(rng, sites) - side // 2, 0)
        box = np.s_[top : top + side, left : left + side]
        part = np.s_[: mask[box].shape[0], : mask[box].shape[1]]
        cover = cover[part] * tissue(mask[box])
        blend(picture[box], shift_colour(patch[part], *tint) * light, 1.5 * cover)
        mask[box][cover > 0.45] = 2


def infect(rng, picture, mask, length):
    """Render lesions that keep the leaf's own veins and shading."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) + 0.03
    level = grey[mask == 1].mean()
    relief = ((grey / level) ** rng.uniform(0.3, 0.8) * (level / 0.45) ** 0.4)[..., None]
    blade, look = Blade(picture / relief, depth_of(mask), length), pick(rng, ALL_LOOKS)
    look = replace(
        look, ragged=look.ragged * rng.uniform(0.7, 1.4), soft=look.soft * rng.uniform(0.5, 2)
    )
    mask[draw_lesions(rng, blade, look)] = 2
    blend(picture, blade.picture * relief, blade.depth)


def recolour(rng, picture, mask):
    """From yellowish to bluish green, and from dull to vivid. Lesions keep their hue."""
    mean = cv2.cvtColor(picture[mask == 1].mean(0)[None, None], cv2.COLOR_RGB2HSV)[0, 0]
    hue, saturation, value = rng.uniform(68, 150), rng.uniform(0.15, 0.8), rng.uniform(0.22, 0.72)
    gains = np.clip([saturation / mean[1], value / mean[2]], 0.35, 1.7)
    healthy = blur(np.float32(mask != 2), 2) * blur(np.float32(tissue(mask)), 0.7)
    blend(picture, shift_colour(picture, np.clip(hue - mean[0], -35, 35), *gains), healthy)
    picture[mask == 2] *= gains[1] ** 0.5


def yellow(rng, picture, mask):
    """Wide chlorosis, in place. People disagree on whether it is lesion, but it is on the leaf."""
    side = 1.4 * np.sqrt(tissue(mask).sum() + 1)
    spread = noise(rng, mask.shape, side / rng.uniform(1.5, 6), 3) + rng.uniform(-0.6, 1.5)
    cover = (spread * rng.uniform(0.7, 4)).clip(0, 1) * blur(np.float32(mask == 1), 1)
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) + 0.03
    relief = (grey / max(cv2.mean(grey, tissue(mask))[0], 0.03)) ** 0.5
    blend(picture, relief[..., None] * colour(rng, (42, 64), (0.5, 0.95), (0.55, 0.9)), cover)
    mask[(cover > 0.5) & (mask == 1)] = UNSURE


def vary(rng, leaf, lesions):
    """Another leaf in the same photo."""
    picture, mask = leaf[0] / np.float32(255), leaf[1].copy()
    length = 1.4 * np.sqrt(tissue(mask).sum())
    if rng.random() < 0.65:
        recolour(rng, picture, mask)
    if (draw := rng.random()) < 0.35:
        transplant(rng, picture, mask, lesions, length)
    elif draw < 0.85:
        infect(rng, picture, mask, length)
    return (picture.clip(0, 1) * 255 + 0.5).astype(np.uint8), mask


def cut_out(rng, leaf):
    """The leaf alone, with no fringe of its old backdrop, and perhaps with teeth or lobes."""
    left, top, width, height = cv2.boundingRect(tissue(leaf[1]))
    photo, mask = (
        np.pad(
            a[top : top + height, left : left + width], [(2, 2)] * 2 + [(0, 0)] * (a.ndim - 2), mode
        )
        for a, mode in zip(leaf, ("edge", "constant"), strict=True)
    )
    bite, length = 1.5, max(width, height)
    if rng.random() < 0.45:
        y, x = np.indices(mask.shape, np.float32)
        turn = np.arctan2(y / height - 0.5, x / width - 0.5)
        bite += length * rng.uniform(0.005, 0.022) * (abs(turn) * rng.uniform(5, 16) % 1)
    if rng.random() < 0.2:
        bite += length * 0.05 * noise(rng, mask.shape, length / 6).clip(0, None)
    if rng.random() < 0.25:  # a rendered outline, often lobed, cut from real tissue
        outline = draw_blade(rng, (256, 256), (128, 128), 250, rng.uniform(0, 7), palmate=0.7)
        inside = cv2.resize(outline.depth, mask.shape[::-1]) > 0
        mask = mask * inside if inside.mean() > 0.2 else mask
    return photo, mask * (depth_of(mask) > bite)


def is_whole(leaf):
    """Whether the frame leaves a leaf uncut, and no rival lies beside it."""
    mask = leaf[1]
    rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return np.count_nonzero(rim) < 0.03 * len(rim)
