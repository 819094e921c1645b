"""Find photos that are copies of each other: flipped, turned, resized, relit or saved again."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from PIL import Image

SIDE = 64
_NEIGHBOURS = 6  # how many look-alikes of each photo are compared closely
# Resized and recompressed copies of real photos correlate above 0.96 and differ locally by under
# 0.3. Two seedlings under one fixed camera correlate as well, but differ locally by over 0.7.
_MIN_CORRELATION, _MAX_LOCAL_GAP = 0.9, 0.45
_NOISE = 1.5  # grey levels


def thumbnail(photo: Image.Image) -> np.ndarray:
    return np.asarray(photo.convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def pack(small: np.ndarray) -> bytes:
    """A thumbnail in about a kilobyte, for a run to remember its photos by."""
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def copies_among(packed: Sequence[bytes], originals: Sequence[bytes]) -> list[bool]:
    """For each packed thumbnail, whether it is a copy of one of the originals."""
    if not originals:
        return [False] * len(packed)
    groups = group_twins([np.asarray(Image.open(io.BytesIO(p))) for p in (*originals, *packed)])
    known = set(originals)  # a blank photo has no detail to match by
    pairs = zip(packed, groups[len(originals) :], strict=True)
    return [small in known or group < len(originals) for small, group in pairs]


def group_twins(thumbnails: list[np.ndarray]) -> list[int]:
    """For each photo, the index of the first photo that it is a copy of, or its own."""
    parents = list(range(len(thumbnails)))

    def root(i: int) -> int:
        while parents[i] != i:
            parents[i] = i = parents[parents[i]]
        return i

    for first, second in _candidates(thumbnails):
        a, b = root(first), root(second)
        if a != b and _are_twins(thumbnails[first], thumbnails[second]):
            parents[max(a, b)] = min(a, b)
    return [root(i) for i in range(len(thumbnails))]


def _candidates(thumbnails: list[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs with nearly the same signature, which flips and quarter turns do not change."""
    signatures = torch.from_numpy(np.stack([_signature(small) for small in thumbnails]))
    pairs = []
    for start in range(0, len(signatures), 256):
        likeness = signatures[start : start + 256] @ signatures.T
        best, others = likeness.topk(min(_NEIGHBOURS + 1, len(signatures)))
        for row, rank in (best > 0.98).nonzero().tolist():
            pairs.append((start + row, int(others[row, rank])))
    return pairs


def _signature(small: np.ndarray) -> np.ndarray:
    # A flip changes only the signs of cosine coefficients, and a turn transposes them.
    spectrum = abs(cv2.dct(small.astype(np.float32))[:8, :8])
    spectrum *= np.add.outer(np.arange(8), np.arange(8))  # the fine detail is what tells apart
    signature = np.triu(spectrum + spectrum.T) + np.tril(abs(spectrum - spectrum.T))
    return signature.ravel() / (np.linalg.norm(signature) + 1e-3)


def _are_twins(first: np.ndarray, second: np.ndarray) -> bool:
    a, b = ((x - x.mean()) / (x.std() + 1e-3) for x in (np.float32(first), np.float32(second)))
    turns = [np.rot90(side, k) for side in (b, b.T) for k in range(4)]
    b = np.ascontiguousarray(max(turns, key=lambda turn: (a * turn).sum()))
    fine_a, fine_b = (x - cv2.blur(x, (5, 5)) for x in (a, b))
    correlation = (fine_a * fine_b).sum() / (np.linalg.norm(fine_a) * np.linalg.norm(fine_b) + 1e-6)
    gap, detail = (cv2.blur(x, (5, 5)) for x in ((fine_a - fine_b) ** 2, fine_a**2 + fine_b**2))
    floor = detail.mean() / 2 + 2 * (_NOISE / (first.std() + 1e-3)) ** 2
    return bool(correlation > _MIN_CORRELATION and (gap / (detail + floor)).max() < _MAX_LOCAL_GAP)
