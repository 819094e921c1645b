"""Write rendered leaves with five diseases as a Labelme export, to try fine-tuning on.

python examples/render_labelme_export.py OUT [--photos 150]
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from leafseg.data.render import render_leaf

DISEASES = ("rust", "brown_spot", "grey_spot", "blight", "mosaic")
HEIGHT, WIDTH = 384, 512


def polygons(label: str, pixels: np.ndarray) -> list[dict]:
    outlines, _ = cv2.findContours(
        pixels.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return [
        {"label": label, "points": outline[:, 0].tolist(), "shape_type": "polygon", "flags": {}}
        for outline in outlines
        if len(outline) > 2
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--photos", type=int, default=150)
    args = parser.parse_args()

    args.out.mkdir(parents=True)
    for seed in range(args.photos):
        disease = DISEASES[seed % len(DISEASES)]
        scene = render_leaf(seed, (HEIGHT, WIDTH), diseases=[disease])
        photo = args.out / f"leaf_{seed:04}.jpg"
        Image.fromarray(scene.photo).save(photo, quality=92)
        labels = {
            "flags": {},
            "shapes": polygons(disease, scene.mask == 2) + polygons("leaf", scene.mask > 0),
            "imagePath": photo.name,
            "imageData": None,
            "imageHeight": HEIGHT,
            "imageWidth": WIDTH,
        }
        photo.with_suffix(".json").write_text(json.dumps(labels), encoding="utf-8")


if __name__ == "__main__":
    main()
