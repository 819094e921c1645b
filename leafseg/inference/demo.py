"""The main job on rendered leaves, whose true severities are known."""

from pathlib import Path

from PIL import Image

from leafseg import measure
from leafseg.data.render import render_leaf
from leafseg.inference.folder import Row, predict_photos
from leafseg.inference.predictor import Predictor
from leafseg.report.folders import claim_folder

_SCENES = (
    ("rust", "paper"),
    ("brown_spot", "wood"),
    ("blight", "soil"),
    ("grey_spot", "foliage"),
    ("mosaic", "black"),
    (None, "cloth"),
)


def run_demo(out: Path) -> list[Row]:
    """Render photos into ``out`` and predict them. Each row gains a ``true_severity_percent``."""
    predictor = Predictor("mixseg_t")
    out = claim_folder(out, "demo")
    (out / "photos").mkdir(exist_ok=True)
    photos, truths = {}, []
    for seed, (disease, background) in enumerate(_SCENES):
        scene = render_leaf(seed, (576, 768), diseases=[disease], backgrounds=[background])
        path = out / "photos" / f"{disease or 'healthy'}_on_{background}.jpg"
        Image.fromarray(scene.photo).save(path, quality=92)
        photos[path.name] = path
        truths.append(measure.severity(measure.class_areas(scene.mask, 3), predictor.classes))
    rows = predict_photos(predictor, photos, out, overwrite=True)
    return [row | {"true_severity_percent": t} for row, t in zip(rows, truths, strict=True)]
