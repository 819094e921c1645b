"""Step 3: train a model of the zoo on the scenes. Run it again to continue after a stop.

python examples/field_weights/distil.py DATA WORK [--model mixseg_t] [--steps N]

--start names the weights to start from. --coffee and --empty are the shares of the last steps'
scenes that are given over to coffee photos, the only ones with masks drawn by people, and to
scenes with no leaf. --batches multiplies the batch, for a GPU.
"""

import time

import numpy as np
import torch
from leaves import UNSURE
from scenes import make_stock, scene
from sources import arguments, beans, cached, coffee
from timm.utils import ModelEmaV3

from leafseg import create_model, save_model
from leafseg.classes import IGNORE
from leafseg.data.parallel import prefetch
from leafseg.data.preprocessing import Preprocessing
from leafseg.files import replacing
from leafseg.inference.hardware import Hardware
from leafseg.training import Recipe
from leafseg.training.losses import SumOfLosses
from leafseg.training.optim import make_optimizers

RECIPE = Recipe(lr=2.5e-3, encoder_lr_scale=1.0, weight_decay=0.02, warmup=0.01, hold=0.35)
# Scenes in a batch, and their shape. Most steps are small, and so cheap. The last ones are at
# the size in use, with BatchNorm's statistics fixed, as two scenes are too few to give them.
SMALL = [(6, 256, 256), (4, 320, 320), (4, 256, 384), (3, 384, 384), (4, 384, 256)]
LARGE = [(2, 512, 512), (2, 448, 576), (4, 320, 320), (2, 352, 704), (3, 448, 384)]
LARGE_FROM = 0.8


def loss(logits, masks):
    """An unsure pixel may be leaf or lesion, but not background."""
    unsure = masks == UNSURE
    chances = logits.movedim(1, -1)[unsure].float().log_softmax(1)
    of_unsure = -chances[:, 1:].logsumexp(1).sum() / masks.numel()
    return SumOfLosses("ce+dice")(logits, masks.masked_fill(unsure, IGNORE)) + 1.5 * of_unsure


def main():
    args = arguments(
        __doc__, model="mixseg_t", steps=21000, start="", coffee=0.25, empty=0.0, batches=1
    )
    hardware, state_file = Hardware(), args.work / f"{args.model}.state"

    def new_stock():
        leaves = cached(args.work / "coffee.pkl", lambda: coffee(args.data))
        labelled, outlined = (beans(args.data, args.work / name) for name in ("labels", "outlines"))
        return make_stock(leaves, labelled, outlined, 2400, 1, coffee(args.data, size=1100))

    stock = cached(args.work / "stock.pkl", new_stock)
    torch.manual_seed(0)
    model = create_model(args.start or args.model, classes=["background", "leaf", "lesion"])
    model.to(hardware.device, memory_format=torch.channels_last)
    average, optimizers = ModelEmaV3(model, 0.995), make_optimizers(model, RECIPE)
    parts, first = [model, average, *optimizers], 0
    if state_file.exists():
        first, *states = torch.load(state_file)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    def batch(step):
        rng = np.random.default_rng([1, step])
        last = step >= LARGE_FROM * args.steps
        count, *shape = (LARGE if last else SMALL)[step % len(SMALL)]
        shares = [args.coffee, args.empty, 1 - args.coffee - args.empty] if last else [0, 0, 1]
        kinds = rng.choice(["coffee", "empty", ""], count * args.batches, p=shares)
        pairs = [scene(rng, stock, tuple(shape), kind) for kind in kinds]
        return [torch.from_numpy(np.stack(arrays)) for arrays in zip(*pairs, strict=True)]

    steps, losses, began = range(first, args.steps), [], time.time()
    batches = map(batch, steps) if hardware.device.type == "cpu" else prefetch(batch, steps)
    for step, (photos, masks) in zip(steps, batches, strict=True):
        model.train(step < LARGE_FROM * args.steps)
        with hardware.autocast():
            logits = model(Preprocessing.of(model).normalise(photos.to(hardware.device)))
        value = loss(logits, masks.to(hardware.device))
        model.zero_grad()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * RECIPE.lr_factor(step / args.steps)
            optimizer.step()
        average.update(model)
        losses.append(value.item())
        if (step + 1) % 200 == 0 or step + 1 == args.steps:
            with replacing(state_file) as temporary:
                torch.save([step + 1, *(part.state_dict() for part in parts)], temporary)
            save_model(average.module, args.work / args.model)
            print(
                f"step {step + 1}: loss {np.mean(losses[-200:]):.3f}, {time.time() - began:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
