"""Step 2: a teacher on frozen DINOv2 marks the lesions inside the outlines of sick bean leaves.

    python examples/field_weights/teacher.py DATA WORK

It learns from coffee lesions, rendered ones and healthy bean leaves. The masks that it writes
are model-labelled, and of their unsure pixels training learns only that they are on the leaf.
"""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from leaves import UNSURE, tissue
from PIL import Image
from scenes import make_stock, scene
from sources import arguments, bean_photos, beans, cached, coffee
from torch import nn
from transformers import AutoModel

from leafseg.classes import IGNORE
from leafseg.data.preprocessing import Preprocessing
from leafseg.inference.devices import warm_allocator
from leafseg.inference.hardware import Hardware
from leafseg.layers import ConvBN
from leafseg.training.losses import SumOfLosses

DINO, LAYERS, PATCH = "facebook/dinov2-small", (3, 6, 9), 14
SIDE, LABELLED_SIDE = 24 * PATCH, 32 * PATCH
LEAF_BELOW, LESION_ABOVE = 0.15, 0.45
normalise = Preprocessing().normalise


class Head(nn.Module):
    """DINOv2 says what a patch shows, and the photo at half size says where in it."""

    def __init__(self):
        super().__init__()
        self.meaning = nn.Sequential(nn.Dropout2d(0.2), ConvBN(384 * len(LAYERS), 32, 1))
        self.detail = nn.Sequential(ConvBN(3, 16, 3, stride=2), ConvBN(16, 16, 3))
        self.both = nn.Sequential(ConvBN(48, 32, 1), ConvBN(32, 16, 3), nn.Conv2d(16, 2, 1))

    def forward(self, x, tokens):
        meaning = F.interpolate(self.meaning(tokens), scale_factor=PATCH // 2, mode="bilinear")
        logits = self.both(torch.cat([meaning, self.detail(x)], 1))
        return F.interpolate(logits.contiguous(), scale_factor=2, mode="bilinear")


@torch.no_grad()
def tokens_of(dino, x):
    states = dino(x, output_hidden_states=True).hidden_states
    tokens = torch.cat([F.layer_norm(states[i][:, 1:], [384]) for i in LAYERS], 2)
    return tokens.unflatten(1, (x.shape[2] // PATCH, -1)).permute(0, 3, 1, 2).bfloat16()


def teach(dino, stock, hardware, scenes, steps):
    rng, examples = np.random.default_rng(0), []
    while len(examples) < scenes:
        photo, mask = scene(rng, stock, (SIDE, SIDE))
        if tissue(mask).mean() > 0.25 and ((mask == 2).any() or rng.random() < 0.5):
            x = normalise(photo.copy())[None].to(hardware.device)
            target = torch.from_numpy(np.where((mask == 1) | (mask == 2), mask - 1, IGNORE))[None]
            with hardware.autocast():
                examples.append((x, tokens_of(dino, x), target.to(hardware.device)))
    head, loss = (
        Head().to(hardware.device, memory_format=torch.channels_last),
        SumOfLosses("ce+dice"),
    )
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps, pct_start=0.1)
    for step in range(steps):
        batch = [examples[i] for i in rng.integers(scenes, size=4)]
        x, tokens, target = map(torch.cat, zip(*batch, strict=True))
        with hardware.autocast():
            value = loss(head(x, tokens.float()), target)
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {value.item():.3f}", flush=True)
    return head.eval()


@torch.no_grad()
def lesion_chance(dino, head, hardware, photo, outline):
    """Each pixel's chance of being lesion, from a close view of the leaf."""
    left, top, width, height = cv2.boundingRect(tissue(outline))
    box = np.s_[max(top - 8, 0) : top + height + 8, max(left - 8, 0) : left + width + 8]
    close = cv2.resize(photo[box], (LABELLED_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)
    x = normalise(close)[None].to(hardware.device)
    with hardware.autocast():
        logits = head(x, tokens_of(dino, x).float())
    chance = np.zeros(outline.shape, np.float32)
    chance[box] = cv2.resize(logits.float().softmax(1)[0, 1].cpu().numpy(), chance[box].shape[::-1])
    return chance


def label(outline, chance):
    mask = outline.copy()
    mask[(outline == 1) & (chance > LEAF_BELOW)] = UNSURE
    mask[(outline == 1) & (chance > LESION_ABOVE)] = 2
    return mask


def main():
    args = arguments(__doc__, scenes=1000, steps=1200)
    warm_allocator()
    torch.manual_seed(0)
    hardware, outlines = Hardware(), args.work / "outlines"
    dino = AutoModel.from_pretrained(DINO).to(hardware.device).eval()
    dino.encoder.layer = dino.encoder.layer[: max(LAYERS) + 1]

    def trained():
        leaves = cached(args.work / "coffee.pkl", lambda: coffee(args.data))
        healthy = beans(args.data, outlines, ["healthy"])
        stock = make_stock(leaves, healthy, beans(args.data, outlines), 900)
        return teach(dino, stock, hardware, args.scenes, args.steps)

    head = cached(args.work / "teacher.pkl", trained)
    (args.work / "labels").mkdir(exist_ok=True)
    for path in bean_photos(args.data):
        if (outlines / f"{path.stem}.png").exists():
            mask = np.array(Image.open(outlines / f"{path.stem}.png"))
            if path.parent.name != "healthy":
                photo = np.array(Image.open(path))
                mask = label(mask, lesion_chance(dino, head, hardware, photo, mask))
                if not (mask == 2).any():  # the diagnosis says that the teacher missed something
                    continue
            Image.fromarray(mask).save(args.work / "labels" / f"{path.stem}.png")


if __name__ == "__main__":
    main()
