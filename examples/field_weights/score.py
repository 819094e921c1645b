"""Score a model on photos that no step trains on, and that are not the coffee val photos.

python examples/field_weights/score.py DATA WORK [--model FOLDER_OR_NAME]
"""

import numpy as np
from sources import arguments, bean_photos, cached, coffee

from leafseg import Predictor
from leafseg.measure import Tally


def on_beans(predictor, data):
    """A photo in which no leaf is found counts against the model."""
    healthy, sick = [], []
    for path in bean_photos(data, held_out=True):
        severity = predictor(path).severity
        if path.parent.name == "healthy":
            healthy.append(100 if severity is None else severity)
        else:
            sick.append(severity or 0)
    return {
        "images": len(healthy) + len(sick),
        "healthy under 1% severity": float(np.mean(np.less(healthy, 1))),
        "AUC, diseased against healthy": float(np.sign(np.subtract.outer(sick, healthy)).mean() + 1)
        / 2,
    }


if __name__ == "__main__":
    args = arguments(__doc__, model="mixseg_t")
    predictor = Predictor(args.model)
    tally = Tally(predictor.classes)
    for photo, mask in cached(args.work / "held_out.pkl", lambda: coffee(args.data, held_out=True)):
        tally.add("", mask, predictor(photo).mask)
    print("held-out coffee:", tally.scores().iou)
    print("held-out bean:", on_beans(predictor, args.data))
