"""What several test files share."""

import csv
import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

from leafseg import Classes
from leafseg.data.preprocessing import Preprocessing
from leafseg.data.survey import survey
from leafseg.models import registry

ROOT = Path(__file__).parent.parent
#: A MixSeg that builds and trains in a moment.
TINY = {"widths": [8, 8, 16, 16], "decoder_width": 8}
PAINTS = np.array([(255, 255, 255), (40, 150, 40), (170, 40, 40)], np.uint8)


def randomised(module):
    """In eval mode, with no weight or statistic left at a value that could hide a mistake."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif tensor.is_floating_point():
                tensor.add_(torch.randn_like(tensor) * (0.1 if tensor.ndim == 1 else 0.02))
    return module.eval()


def same_weights(first, second):
    a, b = first.state_dict(), second.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def photo(seed, shape=(48, 64)):
    """Smooth random colours: no two seeds are twins."""
    cells = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(shape[::-1], Image.Resampling.BICUBIC)


def blocks(shape=(48, 64)):
    """A mask with a leaf of 32 x 48 pixels, of which a lesion takes 8 x 16."""
    mask = np.zeros(shape, np.uint8)
    mask[8:40, 8:56] = 1
    mask[16:24, 16:32] = 2
    return mask


def save(path, content, **options):
    """Write a picture, an array, text, bytes, or anything else as JSON."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        path.write_bytes(text.encode())
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def python(*args, **options):
    """Run Python in another process, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, timeout=500, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def torchrun(*args):
    launch = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    return python(*launch.split(), *args)


def problems(folder, kind):
    """The messages of one kind that `leafseg check` gives."""
    return [problem.message for problem in survey(folder).problems if problem.kind == kind]


class ByColour(torch.nn.Module):
    """A model with known answers: white is background, green is leaf and red is lesion."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 3, 1)
        centres = Preprocessing().normalise(PAINTS[None])[:, 0].T
        self.conv.weight.data = 2 * centres[..., None, None].clone()
        self.conv.bias.data = -centres.square().sum(1)
        self.classes = Classes.of(["background", "leaf", "lesion"])

    def forward(self, x):
        return self.conv(x)


def painted(mask):
    """The photo in which `ByColour` finds a mask."""
    return PAINTS[mask]


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def example(script, *args, run=True):
    """Run a script of examples/ in this process, and return its globals."""
    with patch("sys.argv", [script, *map(str, args)]), patch.dict(registry._ENTRIES):
        return runpy.run_path(ROOT / "examples" / script, run_name="__main__" if run else None)
