"""The model card of a checkpoint."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from leafseg.models.config import Config

# Licence ids that the Hub takes as they are. It wants any other as "other", with a name.
_HUB_LICENSES = re.compile(
    r"unknown|apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|a?gpl-3\.0"
)
_USAGE = """\
Load it from its folder with `local-dir:FOLDER`, or from the Hub with `hf-hub:ORG/REPO`:

```python
from leafseg import Predictor, create_model

model = create_model("local-dir:FOLDER")
result = Predictor(model)("leaf.jpg")
print(result.severity)
```"""


def model_card(config: Config, parameters: int) -> str:
    """Markdown with the Hub's metadata. Text from the config cannot turn into markup."""
    sections = [
        f"---\n{yaml.safe_dump(_metadata(config.license), sort_keys=False)}---",
        f"# {_text(config.architecture)}",
        f"A leafseg segmentation model with {parameters / 1e6:.2f} M parameters. Photos are "
        f"resized to about {config.size} x {config.size} pixels, keeping their aspect ratio.",
        _USAGE,
        "## Classes",
    ]
    if config.classes is None:
        sections.append("The output channels have no names or roles, so there is no severity.")
    else:
        rows = [(i, c.name, c.role or "not known") for i, c in enumerate(config.classes)]
        sections.append(markdown_table(("Id", "Name", "Role"), rows))
    if config.metrics:
        sections += [
            "## Scores",
            markdown_table(("Score", "Value"), list(_flatten(config.metrics))),
        ]
    for heading, text in config.notes.items():
        sections += [f"## {_text(heading)}", *map(_text, text.split("\n\n"))]
    sections += ["## Licence", f"Licence of these weights: {_text(config.license)}."]
    if config.origins:
        sections.append("They started from the weights below, whose terms apply to them too.")
        rows_ = [(origin["name"], origin["license"]) for origin in config.origins]
        sections.append(markdown_table(("Weights", "Licence"), rows_))
    return "\n\n".join(sections) + "\n"


def _metadata(license: str) -> dict[str, Any]:
    terms = {"license": license.lower()}
    if not _HUB_LICENSES.fullmatch(license.lower()):
        slug = re.sub(r"[^a-z0-9.]+", "-", license.lower()).strip("-")
        terms = {"license": "other", "license_name": slug or "custom"}
    return {
        "library_name": "leafseg",
        "pipeline_tag": "image-segmentation",
        **terms,
        "tags": ["leafseg", "plant-disease", "semantic-segmentation"],
    }


def _flatten(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}, ")
        else:
            yield f"{prefix}{key}", f"{value:.4g}" if isinstance(value, float) else value


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: Any) -> str:
    line = " ".join(str("" if value is None else value).split())
    # An underscore inside a word is not markup, and names such as mixseg_t should stay readable.
    markup = r"[\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]"
    return html.escape(re.sub(markup, r"\\\g<0>", line), quote=False)
