"""Fine-tune on your own crop, score the result, and measure photos with it.

python examples/fine_tune.py [EXPORT PHOTOS] [--minutes 3]

Without folders it uses rendered leaves.
"""

import argparse

from leafseg import evaluate, predict, train
from leafseg.data.render import write_rendered

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("export", nargs="?")
parser.add_argument("photos", nargs="?")
parser.add_argument("--minutes", type=float, default=3)
args = parser.parse_args()
export = args.export or write_rendered("rendered", 20, diseases=["rust"])

run = train(export, out="runs/my_crop", minutes=args.minutes)
print(evaluate(run, export).iou)  # on photos that it did not train on
print(predict(args.photos or export, "results", run))
