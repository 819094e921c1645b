"""An endless supply of scenes with masks: real photos, and leaves laid on other backdrops.

On a plain backdrop every leaf counts. Among foliage only the target leaf does: the one in
front, near the middle.
"""

import cv2
import numpy as np
from backdrops import canopy, clutter, field, grain, lamp, lay, place, plain
from leaves import cut_out, depth_of, is_whole, lesions_of, pick, tissue, vary, yellow

from leafseg.data.augment import AUGMENTATIONS, warp
from leafseg.data.render import render_leaf
from leafseg.data.render.paint import blend, blur, colour, noise

FIRST_SEED = 1_000_000  # of rendered leaves: the demo and the tests use lower ones


def to_bytes(picture):
    return cv2.convertScaleAbs(picture.clip(0, None), alpha=255)


def make_stock(coffee, beans, outlined, count, seed=0, close=None):
    """The slow parts of scenes. ``beans`` have lesion labels, and ``outlined`` need not.

    ``close`` holds the coffee photos at a higher resolution, as tiles of a scan show them.
    """
    rng = np.random.default_rng(seed)
    lesions = lesions_of(coffee + beans)
    healthy = [leaf for leaf in beans if not (leaf[1] == 2).any()]
    rendered = [render_leaf(FIRST_SEED + i, (448, 576)) for i in range(count // 7)]
    rendered = [(scene.photo, scene.mask) for scene in rendered]
    varied_beans = [vary(rng, pick(rng, healthy), lesions) for _ in range(count // 2)]
    varied_coffee = [vary(rng, pick(rng, coffee), lesions) for _ in range(count // 3)]
    leaves = [*coffee, *varied_coffee, *rendered, *filter(is_whole, beans + varied_beans)]
    cutouts = [cut_out(rng, leaf) for leaf in leaves]
    fields = [field(rng, outlined) for _ in range(count // 10)]
    canopies = [to_bytes(canopy(rng, pick(rng, fields), cutouts)) for _ in range(count // 5)]
    return {
        "coffee": coffee,
        "close": close or coffee,
        "beans": beans,
        "varied": varied_beans + rendered,
        "cutouts": cutouts,
        "plain": [to_bytes(plain(rng)) for _ in range(count // 6)],
        "crowded": [to_bytes(picture) for picture in fields] * 2 + canopies,
    }


def scene(rng, stock, shape, kind=None):
    """A uint8 photo of a shape, and its mask."""
    kind = kind or rng.choice(
        ["coffee", "close", "beans", "varied", "plain", "crowded", "empty", "macro"],
        p=[0.2, 0.05, 0.16, 0.09, 0.18, 0.24, 0.04, 0.04],
    )
    if kind in ("coffee", "close", "beans", "varied"):
        on_white = kind in ("coffee", "close")
        photo, mask = view(rng, *pick(rng, stock[kind]), shape, plain=on_white)
        if on_white and rng.random() < 0.6:
            return AUGMENTATIONS["brightness"](rng, photo, mask)
        picture = photo / np.float32(255)
    elif kind == "macro":
        picture, mask = macro(
            rng, *pick(rng, stock[pick(rng, ["beans", "varied", "coffee"])]), shape
        )
    else:
        picture, mask = compose(rng, stock, shape, kind)
    if kind not in ("coffee", "close") and rng.random() < 0.08:
        yellow(rng, picture, mask)
    return photograph(rng, picture, mask)


def view(rng, photo, mask, shape, plain):
    """The whole photo or, one time in three, a close-up. Coffee is seen near its scale in use."""
    zoom = np.sqrt(shape[0] * shape[1] / mask.size) * rng.uniform(1, 1.3)
    centre = np.array(mask.shape) * rng.normal(0.5, 0.04, 2)
    if rng.random() < (0.8 if plain else 0.3):
        zoom = max(zoom, np.exp(rng.uniform(-0.35, 0.35 + 0.7 * (rng.random() < 0.35))))
        sites = np.argwhere(mask[::4, ::4] == (2 if rng.random() < 0.5 else 1))
        if len(sites) and not (plain and rng.random() < 0.15):
            centre = 4 * pick(rng, sites) + rng.normal(0, 30, 2)
        elif plain:
            centre = rng.random(2) * mask.shape
        margin = np.minimum(0.45 * min(shape) / zoom, np.array(mask.shape) / 2)
        centre = centre.clip(margin, mask.shape - margin)
    degrees = 90 * rng.integers(4) + rng.normal(0, 10)
    photo = blur(photo, 0.4 / zoom) if zoom < 0.7 else photo
    return warp(photo, mask, shape, tuple(centre), degrees, zoom, rng.random() < 0.5, reflect=True)


def macro(rng, photo, mask, shape):
    """So close that the leaf fills the frame."""
    depth = depth_of(np.pad(mask[::4, ::4], 1))
    row, column = pick(rng, np.argwhere(depth >= 0.7 * depth.max()))
    zoom = min(max(shape) / (8 * depth[row, column]) * rng.uniform(1, 1.8), 6)
    photo, mask = warp(photo, mask, shape, (4 * row - 4, 4 * column - 4), rng.uniform(0, 360), zoom)
    return photo / np.float32(255), mask


def compose(rng, stock, shape, kind):
    side = np.sqrt(shape[0] * shape[1])
    backdrop = pick(rng, stock["crowded" if kind == "crowded" else "plain"])
    if kind == "empty" and rng.random() < 0.6:  # bare ground and hands
        red, green, _ = cv2.mean(other := pick(rng, stock["crowded"]))[:3]
        backdrop = other if red > 1.05 * green else backdrop
    elif kind == "plain" and rng.random() < 0.15:  # real texture, in the backdrop's colours
        grey = cv2.cvtColor(pick(rng, stock["crowded"]), cv2.COLOR_RGB2GRAY) + np.float32(20)
        backdrop = to_bytes(backdrop * (grey / blur(grey, rng.uniform(2, 8)) / 255)[..., None])
    zoom = max(shape) / len(backdrop) * rng.uniform(1, 1.5)
    turn = 90 * rng.integers(4), zoom, rng.random() < 0.5
    picture = warp(backdrop, backdrop[..., 0], shape, None, *turn, reflect=True)[0] / np.float32(
        255
    )
    if kind != "crowded" and rng.random() < (0.55 if kind == "empty" else 0.12):
        picture = clutter(rng, shape)
    if kind != "crowded" and rng.random() < 0.45:
        picture = lamp(rng, picture)
    if rng.random() < (0.1 if kind == "crowded" else 0.5):
        picture = grain(rng, picture)
    mask = np.zeros(shape, np.uint8)
    if kind == "empty":
        return picture, mask
    spots = [(np.array(shape) * rng.normal(0.5, 0.06, 2), side * rng.uniform(0.58, 1.1))]
    if kind == "plain" and rng.random() < 0.3:
        size = rng.uniform(0.12, 0.55)
        count = rng.integers(1, 2 + int(1.3 / size))
        spots = [(shape * rng.uniform(0.1, 0.9, 2), side * size) for _ in range(count)]
    elif rng.random() < 0.15:
        spots = [(spots[0][0], side * rng.uniform(1.1, 2.2))]
    if kind == "crowded":  # neighbours, nearly as sharp as the target
        for angle in rng.uniform(0, 7, rng.integers(0, 4)):
            centre = shape * (
                0.5 + rng.uniform(0.4, 0.65) * np.array([np.sin(angle), np.cos(angle)])
            )
            top, cover, _ = place(
                rng, pick(rng, stock["cutouts"]), shape, centre, side * rng.uniform(0.35, 0.8)
            )
            picture = lay(
                rng, picture, top * np.float32(rng.uniform(0.55, 1.15)), cover, 0.4 * rng.random()
            )
        picture = blur(picture, side * rng.uniform(0, 0.07) ** 2)
    for centre, length in spots:
        top, cover, ids = place(rng, pick(rng, stock["cutouts"]), shape, centre, length)
        picture = lay(rng, picture, top, cover, rng.uniform(0, 0.85 if kind == "plain" else 0.5))
        np.copyto(mask, ids, where=ids > 0)
    return picture, mask


def photograph(rng, picture, mask):
    """Glare, dappled shade, exposure, white balance, focus, noise and JPEG."""
    shape, side = mask.shape, max(mask.shape)
    if rng.random() < 0.25:
        glare = noise(rng, shape, side / rng.uniform(2, 6)).clip(0, 1.5) * tissue(mask)
        glare *= (1 + 0.5 * noise(rng, shape, side / rng.uniform(15, 80))) * rng.uniform(0.1, 0.4)
        blend(picture, colour(rng, (170, 240), (0, 0.2), (0.8, 1)), glare)
    light = 1 + 0.12 * rng.random() * noise(rng, shape, side / 1.5)
    if rng.random() < 0.18:
        shade = (noise(rng, shape, side / rng.uniform(1.5, 5), 2) * rng.uniform(2, 14)).clip(0, 1)
        light *= 1.2 - rng.uniform(0.3, 0.75) * shade
    pair = to_bytes(picture * cv2.merge([light] * 3)), mask
    chances = {"brightness": 0.8, "contrast": 0.5, "hue_saturation": 0.3, "saturation": 0.4}
    for name, chance in (chances | {"white_balance": 0.6, "blur": 0.12, "noise": 0.1}).items():
        if rng.random() < chance:
            pair = AUGMENTATIONS[name](rng, *pair)
    if rng.random() < 0.4:
        data = cv2.imencode(
            ".jpg", pair[0][..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 95))]
        )[1]
        return cv2.imdecode(data, cv2.IMREAD_COLOR)[..., ::-1], pair[1]
    return pair
