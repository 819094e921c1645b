"""Write the README's model table and sizes.json from the registry.

--picture redraws docs/result.jpg.
"""

import json
import re
import sys
from pathlib import Path

from PIL import Image

from leafseg import Predictor, list_models
from leafseg.inference.demo import demo_scenes
from leafseg.models.summary import SIZES, parameters_of, weights_of

ROOT = Path(__file__).parent.parent
SHOWN = ("mixseg_*", "manet_mitb[02]_eca", "manet_pvtv2b2_eca")


def with_model_table(text):
    rows = ["| Model | Parameters (M) | Leaf weights |", "| --- | --- | --- |"]
    for name in sorted(list_models(SHOWN), key=lambda n: (n[:3] != "mix", parameters_of(n))):
        weights = ", ".join(f"`{tag}` ({terms})" for tag, terms in weights_of(name).items())
        rows.append(f"| `{name}` | {parameters_of(name) / 1e6:.2f} | {weights or 'none yet'} |")
    return re.sub(r"\| Model \| Parameters.*?\n\n", "\n".join(rows) + "\n\n", text, flags=re.S)


def picture():
    predictor, sheet = Predictor(), Image.new("RGB", (4 * 324 - 4, 2 * 244 - 4), "white")
    for column, scene in enumerate(list(demo_scenes().values())[:4]):
        photo = scene.photo
        for row, image in enumerate((Image.fromarray(photo), predictor(photo).overlay())):
            sheet.paste(image.resize((320, 240)), (324 * column, 244 * row))
    return sheet


if __name__ == "__main__":
    sizes = {name: parameters_of(name) for name in list_models()}
    SIZES.write_text(json.dumps(sizes, indent=1) + "\n")
    readme = ROOT / "README.md"
    readme.write_text(with_model_table(readme.read_text("utf-8")), "utf-8")
    if "--picture" in sys.argv:
        picture().save(ROOT / "docs/result.jpg", quality=85)
