"""What leaves are photographed against. Pictures are float32 RGB from 0 to 1."""

import cv2
import numpy as np
from leaves import pick, shift_colour, tissue

from leafseg.data.render.backgrounds import BACKGROUNDS
from leafseg.data.render.paint import blend, blur, colour, noise

SHAPE = (512, 512)


def place(rng, cutout, shape, centre, length):
    """A cut-out leaf turned, stretched and moved: its picture, its opacity and its mask."""
    photo, mask = cutout
    height, width = mask.shape
    roundness = (max(mask.shape) / min(mask.shape)) ** rng.uniform(0, 0.8)
    stretch = np.diag([1, roundness] if width > height else [roundness, 1])
    stretch = stretch @ [[rng.choice([-1, 1]), rng.normal(0, 0.12)], [0, rng.uniform(0.8, 1.15)]]
    zoom = length / max(mask.shape)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), zoom)[:, :2] @ stretch
    matrix = np.column_stack([turn, np.array(centre[::-1]) - turn @ [width / 2, height / 2]])
    photo = blur(photo, 0.4 / zoom) if zoom < 0.7 else photo
    picture = cv2.warpAffine(photo, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    cover = cv2.warpAffine(tissue(mask) * np.uint8(255), matrix, shape[::-1])
    ids = cv2.warpAffine(mask, matrix, shape[::-1], flags=cv2.INTER_NEAREST)
    return picture / np.float32(255), cover / np.float32(255), ids


def lay(rng, picture, top, cover, shadow):
    """Put something on a picture, with its shadow."""
    lift = max(cover.shape) * rng.uniform(0.002, 0.03 if rng.random() < 0.75 else 0.07)
    small = cv2.resize(cover, None, fx=0.25, fy=0.25)
    small = np.roll(
        blur(small, lift * rng.uniform(0.05, 0.25)),
        tuple(rng.normal(0, lift / 4, 2).astype(int)),
        (0, 1),
    )
    shade = 1 - shadow * cv2.resize(small, cover.shape[::-1])
    return cv2.blendLinear(top, picture * cv2.merge([shade] * 3), cover, 1 - cover)


def plain(rng):
    """A bench, sheet, cloth or the ground, perhaps with a label, a coin or a ruler on it."""
    kind = pick(rng, ["paper"] * 3 + ["grey"] * 3 + ["black", "cloth", "wood", "soil"] * 2)
    picture = np.float32(BACKGROUNDS[kind](rng, SHAPE))
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.35)):
        paint = colour(rng, (170, 420), (0, 0.9), (0.1, 1)).tolist()
        x, y, size = *rng.integers(0, 512, 2).tolist(), int(rng.integers(8, 70))
        if (draw := rng.random()) < 0.3:
            cv2.circle(picture, (x, y), size, paint, cv2.FILLED)
        elif draw < 0.7:
            cv2.rectangle(
                picture, (x, y), (x + size * int(rng.integers(1, 8)), y + size), paint, cv2.FILLED
            )
        for tick in range(x, x + 4 * size, 7):
            cv2.line(picture, (tick, y), (tick, y + size // 3), (0.1, 0.1, 0.1))
    return blur(picture, 0.7)


def lamp(rng, picture):
    """A backdrop under a lamp: a soft, tinted patch of light, with darker corners and mottling."""
    small = (64, 64)
    y, x = (np.indices(small, np.float32) / 64 - np.float32(rng.uniform(0.1, 0.9, (2, 1, 1)))) ** 2
    spot = np.exp(-y / rng.uniform(0.02, 0.4) - x / rng.uniform(0.02, 0.4))
    spot *= 1 + 0.2 * rng.random() * noise(rng, small, 16, 3)
    tint = colour(rng, (0, 360), (0, 0.22), (0.05, 0.6))
    mottle = np.dstack([noise(rng, small, rng.uniform(3, 30)) for _ in range(3)])
    gain = (1 - rng.uniform(0.1, 0.7) * (1 - spot))[..., None] * (1 + 0.025 * rng.random() * mottle)
    gain, glow = (cv2.resize(a, picture.shape[1::-1]) for a in (gain, spot[..., None] * tint))
    return picture * gain + glow * (1 - picture.mean())


def grain(rng, picture):
    """Sharp, fine texture, as of concrete, felt or matt plastic. Without it, texture means leaf."""
    shape = picture.shape[:2]
    fine = rng.standard_normal((*shape, 3), np.float32)
    fine = fine[..., :1] + rng.random() ** 2 * fine
    fine = cv2.GaussianBlur(fine, (0, 0), rng.uniform(0.2, 0.9), sigmaY=rng.uniform(0.2, 1.2))
    strength = np.exp(rng.uniform(0, 0.7) * noise(rng, shape, max(shape) / 2))
    strength *= rng.uniform(0.01, 0.17) / fine[:32].std()
    return picture * (1 + fine * strength[..., None]).clip(0.1, None)


def clutter(rng, shape):
    """Overlapping boxes, bars and discs of any colour, as in a room: edges that are no leaf's."""
    picture, side = np.full((*shape, 3), rng.random(), np.float32), max(shape)
    vivid, light = rng.random() ** 2, rng.uniform(0.3, 1)
    for size in np.sort(side * np.exp(rng.uniform(-4.2, -0.5, rng.integers(10, 160))))[::-1]:
        paint = colour(rng, (0, 360), (0, vivid), (0.03, light)).tolist()
        centre, sides = rng.random(2) * shape[::-1], size * np.exp(rng.normal(0, 0.9, 2))
        box = centre, sides, rng.normal(0, 30) * (rng.random() < 0.5)
        if rng.random() < 0.2:
            cv2.circle(picture, centre.astype(int), int(size / 3), paint, cv2.FILLED)
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), paint)
    texture = 1 + 0.15 * rng.random() * noise(rng, shape, side ** rng.uniform(0.2, 1), 3)
    return blur(picture * texture[..., None], rng.uniform(0.5, 2))


def field(rng, beans):
    """A bean photo whose target leaf is covered with the surroundings in others."""
    picture, hole = None, np.ones(SHAPE, np.float32)
    for _ in range(6):
        photo, mask = (cv2.resize(a, SHAPE) for a in pick(rng, beans))
        taken = blur(np.float32(cv2.dilate(mask, np.ones((21, 21), np.uint8)) > 0), 4)
        if picture is None:
            picture, hole = photo / np.float32(255), taken
            continue
        # From the corner with the least leaf, so that no seam of the frame shows.
        y, x = min(
            ((y, x) for y in (0, 256) for x in (0, 256)),
            key=lambda c: taken[c[0] :, c[1] :][:256, :256].sum(),
        )
        photo, taken = (
            cv2.resize(np.rot90(a[y : y + 256, x : x + 256], _).copy(), SHAPE)
            for a in (photo, taken)
        )
        blend(picture, photo / np.float32(255), hole * (1 - taken))
        hole *= taken
    blend(picture, np.median(picture, (0, 1)) * np.float32(0.5), hole)
    return picture


def canopy(rng, ground, cutouts):
    """Layers of other leaves, sick ones too, with twigs, over the ground or against the sky."""
    picture = ground * np.float32(rng.uniform(0.4, 1.1))
    if rng.random() < 0.35:
        sky = colour(rng, (195, 225), (0, 0.45), (0.8, 1))
        blend(picture, sky, 3 * noise(rng, SHAPE, rng.uniform(40, 250), 3) - rng.uniform(-1, 3))
    picture, shape = cv2.resize(picture, (256, 256)), (256, 256)
    tint = rng.normal(0, 8), rng.uniform(0.6, 1.2)
    for count, size in ((rng.integers(0, 14), 0.22), (rng.integers(2, 9), 0.42)):
        for _ in range(count):
            if rng.random() < 0.2:
                ends = rng.integers(-60, 316, (2, 2)).tolist()
                bark = colour(rng, (0, 50), (0.1, 0.6), (0.12, 0.6)).tolist()
                cv2.line(picture, *ends, bark, int(rng.integers(2, 14)))
            top, cover, _ = place(
                rng,
                pick(rng, cutouts),
                shape,
                rng.uniform(0, 256, 2),
                256 * size * rng.uniform(0.6, 1.5),
            )
            top = shift_colour(top, *tint, rng.uniform(0.45, 1.3))
            picture = lay(rng, picture, top, cover, rng.uniform(0, 0.6))
        picture = blur(picture, rng.uniform(0.1, 1.6))
    return cv2.resize(picture, SHAPE, interpolation=cv2.INTER_CUBIC)
