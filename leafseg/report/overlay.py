"""Masks as pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from leafseg.classes import IGNORE, Classes
from leafseg.data.preprocessing import resize_mask

VIEWING_SIZE = 1024
_JPEG_SIDE = 65_500  # the most that the format holds
_CELL, _CAPTION, _GAP = 320, 20, 4


def palette(classes: Classes) -> np.ndarray:
    """A colour for each of 256 ids. Ignored pixels are white."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(classes)], colours[IGNORE] = classes.colours, 255
    return colours


def mask_picture(mask: np.ndarray, classes: Classes) -> Image.Image:
    """A palette picture: it looks coloured, and its values are the class ids."""
    picture = Image.fromarray(mask)
    picture.putpalette(palette(classes).tobytes())
    return picture


def shrunk(photo: Image.Image, max_side: int | None) -> Image.Image:
    """A copy whose longer side is ``max_side`` at most."""
    scale = min(1, min(max_side or _JPEG_SIDE, _JPEG_SIDE) / max(photo.size))
    width, height = (max(1, round(side * scale)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)


def overlay(
    photo: Image.Image, mask: np.ndarray, classes: Classes, max_side: int | None = None
) -> Image.Image:
    """Class colours at 50% over the photo, which may be smaller than its mask.

    The background stays as it is.
    """
    photo = shrunk(photo, max_side) if max_side else photo
    mask = resize_mask(mask, (photo.height, photo.width))
    opacity = np.full(256, 128, np.uint8)
    opacity[classes.ids("background")] = 0
    colours = mask_picture(mask, classes).convert("RGB")
    return Image.composite(colours, photo, Image.fromarray(mask).point(opacity.tolist()))


def thumbnail(picture: Image.Image) -> Image.Image:
    """A copy that is small enough for a contact sheet."""
    return shrunk(picture, _CELL)


def contact_sheet(
    cells: Sequence[tuple[str, Image.Image]], classes: Classes, columns: int
) -> Image.Image:
    """Captioned pictures from `thumbnail` in a grid, under a legend of the classes."""
    font = ImageFont.load_default(13)
    cell_width, cell_height = _CELL + _GAP, max(t.height for _, t in cells) + _CAPTION + _GAP
    legend_rows = -(-len(classes) // (2 * columns))
    top = legend_rows * _CAPTION + 2 * _GAP
    size = columns * cell_width + _GAP, top + -(-len(cells) // columns) * cell_height
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    for i, (entry, colour) in enumerate(zip(classes, classes.colours, strict=True)):
        row, column = divmod(i, 2 * columns)
        x, y = _GAP + column * cell_width // 2, _GAP + row * _CAPTION
        fill = None if entry.role == "background" else colour
        pen.rectangle((x, y + 2, x + 12, y + 14), fill=fill, outline="black")
        pen.text((x + 18, y), entry.name[:20], "black", font)
    for i, (caption, picture) in enumerate(cells):
        row, column = divmod(i, columns)
        x, y = _GAP + column * cell_width, top + row * cell_height
        pen.text((x, y + 2), caption[-46:], "black", font)
        sheet.paste(picture, (x, y + _CAPTION))
    return sheet
