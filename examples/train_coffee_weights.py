"""Train a model on coffee from nothing. The packaged MixSeg weights start from these.

    python examples/train_coffee_weights.py COFFEE WORK [--model mixseg_n]

COFFEE is the folder segmentation/dataset of github.com/esgario/lara2018, with images/ and
annotations/. The checkpoint is written to WORK/MODEL.coffee. Run it again to continue after
an interruption.
"""

import argparse
import shutil
from pathlib import Path

from leafseg import evaluate, save_model, train
from leafseg.data.render import write_rendered

CLASSES = {
    "background": {"value": ["#000000", 0]},
    "leaf": {"value": ["#00b000", 1]},
    "lesion": {"value": ["#ff0000", 2]},
}
RENDERED, FIRST_SEED = 200, 1_000_000  # the demo and the tests use lower seeds

NOTES = {
    "Data": (
        "360 of the 400 training photos of coffee leaves by Esgario, Castro, Tassis and Krohling "
        "(doi:10.1016/j.inpa.2021.01.004; MIT licence), with the masks that they made, and "
        f"{RENDERED} leaves from leafseg's renderer. The other 40 chose the checkpoint. Training "
        "started from random weights; the recipe is examples/train_coffee_weights.py.\n\n"
        "The scores are those of the stored file on the data set's 50 val photos, at their own "
        "2048 x 1024 pixels. No val photo was used in training or to choose anything."
    ),
    "Limits": (
        "The only real photos that it has seen show one coffee leaf on white. On other crops, "
        "and in the field, it takes soil, hands and other leaves for lesion or leaf. Fine-tune it "
        "on your own photos, and check it with leafseg eval, before you publish severities. It "
        "has not been tested on apple leaves."
    ),
}


def gather(coffee: Path, data: Path) -> None:
    """Every tenth coffee photo validates. The rest, and the rendered leaves, train."""
    for i, photo in enumerate(sorted((coffee / "images/train").glob("*.jpg"))):
        split = data / ("train" if i % 10 else "val")
        mask = coffee / "annotations/train" / f"{photo.stem}_mask.png"
        for source, folder in ((photo, split / "images"), (mask, split / "masks")):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / source.name)
    for i, shape in enumerate([(448, 576), (352, 704)]):
        write_rendered(data / "train", RENDERED // 2, seed=FIRST_SEED + i * RENDERED, shape=shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coffee", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default="mixseg_t")
    parser.add_argument("--epochs", type=int, default=50)
    args = parser.parse_args()

    if not (args.work / args.model).exists():
        gather(args.coffee, args.work / "data")
    run = train(
        args.work / "data",
        args.model,
        out=args.work / args.model,
        start_from="none",
        classes=CLASSES,
        epochs=args.epochs,
        batch_size=4,
        lr=3e-3,
        resume=True,
    )
    folder, model = args.work / f"{args.model}.coffee", run.model
    save_model(model, folder, half=True)
    scores = evaluate(folder, args.coffee, "val", classes=CLASSES)
    metrics = {"coffee val": scores.headline()}
    save_model(model, folder, half=True, metrics=metrics, notes=NOTES, license="apache-2.0")
    print(metrics)


if __name__ == "__main__":
    main()
