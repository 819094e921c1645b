"""Commands about models."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from leafseg.cli.options import ClassesFile
from leafseg.errors import UsageError, suggest


def models(
    pattern: Annotated[
        str, Argument(help="A wildcard such as 'manet_mit*', or part of a name.")
    ] = "",
    pretrained: Annotated[bool, Option("--pretrained", help="Only those with weights.")] = False,
) -> None:
    """List the models, their sizes, their leaf weights and the licences."""
    from leafseg.models import list_models
    from leafseg.models.mit import LICENSE
    from leafseg.models.summary import parameters_of, weights_of
    from leafseg.report.tables import text_table

    names = list_models(pattern) or list_models(f"*{pattern}*")
    if not names:
        raise UsageError(f"No model matches {pattern!r}.{suggest(pattern, list_models())}")
    rows = [
        (
            name,
            f"{parameters_of(name) / 1e6:6.2f} M",
            ", ".join(f"{name}.{tag} ({terms})" for tag, terms in weights_of(name).items()) or "-",
        )
        for name in names
        if not pretrained or weights_of(name)
    ]
    print(text_table(("Model", "Parameters", "Leaf weights (licence)"), rows))
    if any("mitb" in name for name, _, _ in rows):
        print(f"\nThe ImageNet weights of the MiT encoders are under the {LICENSE}.")


def export(
    out: Annotated[Path, Option(help="An .onnx file, or a .pt2 file for torch.export.")],
    model: Annotated[
        str, Option(help="A name with weights, a run's folder, or hf-hub:ORG/REPO.")
    ] = "mixseg_t",
    size: Annotated[
        str | None, Option(help="One fixed size, which is faster: 512, or HEIGHTxWIDTH.")
    ] = None,
    int8: Annotated[
        list[Path] | None, Option(help="Your photos, to calibrate an int8 file on. May repeat.")
    ] = None,
    runtime: Annotated[
        str, Option(help="Which to word the ONNX graph for: onnxruntime or openvino.")
    ] = "onnxruntime",
    classes: ClassesFile = None,
) -> None:
    """Write a model as a file that runs without leafseg."""
    sides = re.fullmatch(r"(\d+)(?:[xX,](\d+))?", size or "")
    if size and not sides:
        raise UsageError(f"Write the size as 512 or as 384x512, not {size!r}.")
    from leafseg.inference import exporting

    shape = (int(sides[1]), int(sides[2] or sides[1])) if sides else None
    path = exporting.export(model, out, shape, int8=int8 or None, runtime=runtime, classes=classes)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB).")


def push(
    run: Annotated[Path, Argument(help="A run or checkpoint folder.")],
    repo: Annotated[str, Argument(help="ORG/REPO on the Hugging Face Hub.")],
    private: Annotated[
        bool, Option("--private/--public", help="Who sees a new repository.")
    ] = True,
    revision: Annotated[str | None, Option(help="A branch to commit to.")] = None,
) -> None:
    """Publish a model and its card. Log in first, with `hf auth login`."""
    from leafseg.models import push_to_hub

    print(f"Pushed. Load it as {push_to_hub(run, repo, private=private, revision=revision)}")
