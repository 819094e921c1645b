"""`train` beside a plain loop with smp's ImageNet U-Net, on the same 20 photos and minutes.

    python examples/benchmark_fine_tuning.py DATA WORK [--minutes 3] [--only leafseg]

Both are scored on up to 60 of the other photos, at their own resolution. leafseg's minutes also
cover its checks and plots, and it validates on 4 of the 20. U-Net trains on all, all the time.
Needs the baselines extra and the Hub.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch

from leafseg import Predictor, evaluate, open_dataset, train
from leafseg.data.survey import fold_records
from leafseg.inference.hardware import Hardware
from leafseg.training.batches import Batches
from leafseg.training.losses import SumOfLosses
from leafseg.training.recipes import get_recipe

PHOTOS = 20


def split(data):
    """Twins stay on one side."""
    groups = np.random.default_rng(0).permutation(sorted({r.group for r in data.records}))
    few = [next(r for r in data.records if r.group == group) for group in groups[:PHOTOS]]
    rest = [r for r in data.records if r.group in groups[PHOTOS:]]
    folds = fold_records(few, 5, 0)
    few = [replace(r, split="train" if fold else "val") for r, fold in zip(few, folds, strict=True)]
    return data.subset(few), data.subset(rest).spread(60)


def unet(data, minutes):
    """It gets leafseg's augmented windows, loss and mixed precision, and AdamW."""
    hardware, loss = Hardware(), SumOfLosses("ce+dice")
    model = smp.Unet("tu-resnet18", encoder_weights="imagenet", classes=len(data.classes))
    model.to(hardware.device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    recipe = get_recipe("default", batch_size=4, window=256)
    batches, step, began = Batches(data, recipe, 0), 0, time.monotonic()
    while (progress := (time.monotonic() - began) / (60 * minutes)) < 1:
        photos, masks = (torch.from_numpy(a).to(hardware.device) for a in batches(step))
        step += 1
        optimizer.param_groups[0]["lr"] = 1e-3 * recipe.lr_factor(progress)
        with hardware.autocast():
            logits = model(data.preprocessing.normalise(photos))
        optimizer.zero_grad()
        loss(logits, masks).backward()
        optimizer.step()
    return Predictor(model, classes=data.classes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--only", choices=["leafseg", "unet"])
    args = parser.parse_args()
    torch.manual_seed(0)
    few, rest = split(open_dataset(args.data))
    contestants = {
        "leafseg": lambda: train(few, out=args.work, minutes=args.minutes, overwrite=True),
        "unet": lambda: unet(few, args.minutes),
    }
    for name in [args.only] if args.only else contestants:
        scores = evaluate(contestants[name](), rest, "all")
        ious = ", ".join(f"{key} {100 * iou:.1f}" for key, iou in scores.iou.items())
        print(f"{name} on {len(rest)} other photos: IoU {ious}", flush=True)
