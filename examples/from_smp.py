"""Move an MAnet of segmentation-models-pytorch over: python examples/from_smp.py [WEIGHTS.pth]"""

import sys

import segmentation_models_pytorch as smp
import torch

from leafseg import from_smp, save_model

theirs = smp.MAnet("mit_b0", encoder_weights=None, classes=3)  # as it was trained
if len(sys.argv) > 1:
    theirs.load_state_dict(torch.load(sys.argv[1], map_location="cpu", weights_only=True))

ours = from_smp(theirs, classes=["background", "leaf", "lesion"], size=512)
print(f"Use it with: leafseg predict PHOTOS --model {save_model(ours, 'converted')} --out results")
