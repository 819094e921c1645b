"""The main job on rendered leaves, whose true severities are known."""

from pathlib import Path

from PIL import Image

from leafseg.data.render import Scene, render_leaf
from leafseg.inference.folder import predict
from leafseg.measure import measure_mask
from leafseg.report.folders import claim_folder

_SCENES = (
    ("rust", "paper"),
    ("brown_spot", "wood"),
    ("blight", "soil"),
    ("grey_spot", "foliage"),
    ("mosaic", "black"),
    (None, "cloth"),
)


def demo_scenes() -> dict[str, Scene]:
    return {
        f"{disease or 'healthy'}_on_{background}": render_leaf(
            seed, (576, 768), diseases=[disease], backgrounds=[background]
        )
        for seed, (disease, background) in enumerate(_SCENES)
    }


def run_demo(out: Path) -> dict[str, tuple[float | None, float | None]]:
    """Render photos into ``out`` and predict them: each one's predicted and true severity."""
    out = claim_folder(out, "demo")
    (out / "rendered").mkdir(exist_ok=True)
    truths = {}
    for name, scene in demo_scenes().items():
        path = out / "rendered" / f"{name}.jpg"
        Image.fromarray(scene.photo).save(path, quality=92)
        truths[path] = measure_mask(scene.mask).severity
    found = predict(list(truths), out, overwrite=True).severities
    return {path.name: (found[path.name], truth) for path, truth in truths.items()}
