"""Step 1: outline the target leaf of each bean photo with SAM 2.1. The masks are model-labelled.

python examples/field_weights/outline.py DATA WORK
"""

import cv2
import numpy as np
import torch
from PIL import Image
from sources import arguments, bean_photos
from transformers import Sam2Config, Sam2Model

from leafseg.classes import IGNORE
from leafseg.data.preprocessing import Preprocessing
from leafseg.inference.devices import fastest_dtype, warm_allocator

SAM, SIDE = "facebook/sam2.1-hiera-tiny", 512  # half its own size, for a quarter of the time
DTYPE = fastest_dtype(torch.device("cpu"))
RING = [(0.5 + 0.2 * np.cos(a), 0.5 + 0.2 * np.sin(a)) for a in np.arange(6) * np.pi / 3]
POINTS = SIDE * torch.tensor([(0.5, 0.5), *RING], dtype=torch.float32)


def load_sam():
    config = Sam2Config.from_pretrained(SAM)
    config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // s] * 2 for s in (4, 8, 16)]
    return Sam2Model.from_pretrained(SAM, config=config).eval()


@torch.inference_mode()
def candidates(sam, photo):
    """Three masks for each point, as logits at a quarter of the size, and SAM's trust in each."""
    x = Preprocessing().normalise(cv2.resize(photo, (SIDE, SIDE)))[None]
    with torch.autocast("cpu", DTYPE, enabled=torch.float32 != DTYPE):
        found = sam(
            x, input_points=POINTS[None, :, None], input_labels=torch.ones(1, len(POINTS), 1).int()
        )
    return found.pred_masks[0].flatten(0, 1).float().numpy(), found.iou_scores.flatten().float()


def merit(logits, trust, green):
    """High for a large, central, green and compact mask with a clean edge."""
    mask = logits > 0
    if mask.mean() < 0.03:
        return 0
    y, x = np.indices(mask.shape) / len(mask) - 0.5
    central = np.exp(-(y**2 + x**2) / (2 * 0.25**2))[mask].sum() ** 0.5
    hull = cv2.contourArea(cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))))
    stable = (logits > 1).sum() / (logits > -1).sum()
    rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    compact = min(mask.sum() / hull, 0.92)
    return central * trust * stable**2 * compact**4 * min(green[mask].mean(), 0.7) ** 2 * (1 - rim)


def whole(logits, shape):
    """The largest piece, with its holes filled: SAM often leaves lesions out."""
    mask = (cv2.resize(logits, shape[::-1], interpolation=cv2.INTER_CUBIC) > 0).astype(np.uint8)
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(0 * mask, [max(outlines, key=cv2.contourArea)], 0, 1, cv2.FILLED)


def is_ragged(mask):
    """A bean leaf has a smooth edge, so a long one means that SAM was unsure."""
    edge = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    return cv2.arcLength(edge, True) > 1.22 * cv2.arcLength(cv2.convexHull(edge), True)


def outline(sam, photo):
    """1 on the target leaf, and ignored on a rival that is nearly as likely. None if unsure."""
    logits, trust = candidates(sam, photo)
    red, green, blue = cv2.split(cv2.resize(photo, logits.shape[1:]).astype(np.int16))
    green = (green > red - 5) & (green > blue + 4)
    merits = np.array([merit(*pair, green) for pair in zip(logits, trust.tolist(), strict=True)])
    best = merits.argmax()
    if not merits[best] or trust[best] < 0.75 or (logits[best] > 0).mean() < 0.06:
        return None
    mask = whole(logits[best], photo.shape[:2])
    if is_ragged(mask):
        return None
    for rival in np.flatnonzero(merits > 0.7 * merits[best]):
        extra = whole(logits[rival], mask.shape) & (mask == 0)
        mask[cv2.morphologyEx(extra, cv2.MORPH_OPEN, np.ones((9, 9), np.uint8)) > 0] = IGNORE
    return mask


if __name__ == "__main__":
    args = arguments(__doc__)
    warm_allocator()
    sam, folder = load_sam(), args.work / "outlines"
    folder.mkdir(parents=True, exist_ok=True)
    for path in bean_photos(args.data):
        if (out := folder / f"{path.stem}.png").exists():
            continue
        if (mask := outline(sam, np.asarray(Image.open(path).convert("RGB")))) is not None:
            Image.fromarray(mask).save(out)
