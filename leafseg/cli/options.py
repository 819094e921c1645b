"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path | None, Argument(help="An export of a labelling tool.", show_default=False)]
Images = Annotated[Path | None, Option(help="The photos, for a layout that is not recognised.")]
Masks = Annotated[Path | None, Option(help="The masks that go with --images.")]
Format = Annotated[
    str | None,
    Option(help="Which to read where a folder has several, such as labelme, coco or masks."),
]
ClassesFile = Annotated[Path | None, Option("--classes", help="Names and roles, as classes.yaml.")]
Model = Annotated[
    str, Option(help="A name with weights, a run's folder, hf-hub:ORG/REPO, or an .onnx file.")
]
Runtime = Annotated[
    str | None,
    Option(help="torch (the default, which starts at once), compile, onnxruntime, openvino, auto."),
]
Precision = Annotated[str, Option(help="fp32, bf16, fp16, or auto for the hardware's fastest.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default the best one present.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Size = Annotated[int | None, Option(min=64, max=4096, help="Resize photos to about SIZE x SIZE.")]

Tile = Annotated[
    int | None, Option(help="For large scans: use tiles of this many pixels, such as 1024.")
]
Flips = Annotated[bool, Option("--flips", help="Average over four flips. Slower.")]
Epochs = Annotated[int | None, Option(help="Train this many epochs.")]
Minutes = Annotated[float | None, Option(help="Fit the whole run into this time.")]
RecipeName = Annotated[str | None, Option(help="default, or a paper's settings: mixseg, manet.")]
StartFrom = Annotated[str, Option(help="Starting weights: auto, leaf, imagenet or none.")]
BatchSize = Annotated[int | None, Option(help="Photos in a step, for each process.")]
Seed = Annotated[int | None, Option(help="Seeds the weights, order and augmentation.")]
Resume = Annotated[bool, Option("--resume", help="Continue what is in --out.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is in --out.")]
