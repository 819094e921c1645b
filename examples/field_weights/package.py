"""Step 4: store a distilled model in fp16, with its card and the scores of the stored file.

    python examples/field_weights/package.py DATA WORK [--model mixseg_t]

The result, WORK/MODEL.field, goes into leafseg/weights/.
"""

from score import on_beans
from sources import arguments

from leafseg import Predictor, create_model, evaluate, save_model

NOTES = {
    "What counts as leaf": (
        "On a plain backdrop, every leaf. Among foliage, only the target leaf: the one in front, "
        "near the middle. Other leaves are then background, with their lesions."
    ),
    "Data": (
        "Coffee: 360 photos and their masks by Esgario, Castro, Tassis and Krohling "
        "(doi:10.1016/j.inpa.2021.01.004; MIT licence). Bean: 556 field photos of iBean, by the "
        "Makerere AI Lab, with diagnoses by experts of NaCRRI (MIT licence). The bean masks are "
        "model-labelled: outlines by SAM 2.1, and lesions by a teacher on DINOv2 (both "
        "Apache-2.0). These leaves and rendered ones were also recoloured, given other lesions "
        "and laid on other backdrops. The recipe is in examples/field_weights, and goes back to "
        "random weights."
        "\n\nThe scores are those of the stored file. No coffee val photo was used in training or "
        "to choose anything. The 135 held-out bean photos were not trained on, but they were "
        "looked at while the recipe was written."
    ),
    "Limits": (
        "It has seen two real crops, and lesion outlines drawn by people on coffee only. It has "
        "not been tested on apple leaves. Among foliage it often adds neighbouring leaves. It can "
        "miss faint specks, and wide yellowing may count as leaf or as lesion. Look at the "
        "overlays. Before you publish severities, fine-tune it on your crop and check it with "
        "leafseg eval."
    ),
}

if __name__ == "__main__":
    args = arguments(__doc__, model="mixseg_t")
    model = create_model(f"local-dir:{args.work / args.model}")
    folder = save_model(model, args.work / f"{args.model}.field", half=True)
    metrics = {
        "coffee val": evaluate(folder, args.data / "coffee", "val").headline(),
        "held-out bean": on_beans(Predictor(folder), args.data),
    }
    save_model(model, folder, half=True, metrics=metrics, notes=NOTES, license="apache-2.0")
    print(metrics)
