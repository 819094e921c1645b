"""Fine-tune on your own download of ATLDSD, the public apple leaf set (Feng and Chao 2022).

    python examples/train_atldsd.py ATLDSD RUN [--model mixseg_t] [--minutes 30]

Get it at doi:10.11922/sciencedb.01627. It is described as DISEASE/image/*.jpg and
DISEASE/label/*.png, with 0 for background, 1 for leaf and 2 to 5 for lesions, under
CC BY-NC-SA 4.0: check that. This script is tested on rendered leaves in that layout only.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image

from leafseg import save_model, train


def classes_of(root):
    """Each lesion value is named after the folder in which most of its pixels are."""
    pixels = defaultdict(Counter)
    for path in root.glob("**/label/[!.]*.png"):
        with Image.open(path) as mask:
            for count, value in mask.getcolors():
                pixels[value][path.parent.parent.name] += count
    classes = {"background": {"value": 0}, "leaf": {"value": 1}}
    for value in sorted(pixels.keys() - {0, 1, 255}):
        name = pixels[value].most_common(1)[0][0]
        classes.setdefault(name, {"value": [], "role": "lesion"})["value"].append(value)
    return classes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--model", default="mixseg_t")
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    classes = classes_of(args.data)
    run = train(
        args.data, args.model, out=args.run, classes=classes, minutes=args.minutes, resume=True
    )
    save_model(run.model, run.folder, license="cc-by-nc-sa-4.0")
