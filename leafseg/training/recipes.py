"""Training settings: the default, and those of the two papers."""

import math
from dataclasses import dataclass, replace
from typing import Any

from leafseg.data.augment import AUGMENTATIONS
from leafseg.errors import UsageError, suggest
from leafseg.training.losses import LOSSES


@dataclass(frozen=True)
class Recipe:
    """What is None is chosen for the data, the model and the hardware when a run starts."""

    size: int | None = None
    batch_size: int | None = None
    epochs: int | None = None
    #: ``muon`` (Muon for the matrices and AdamW for the rest) or ``adamw``.
    optimizer: str = "muon"
    lr: float | None = None
    #: The encoder's learning rate, as a share of ``lr``.
    encoder_lr_scale: float | None = None
    weight_decay: float = 0.01
    #: ``linear`` (hold, then fall to ``min_lr``), ``cosine``, or ``step`` (drop to ``min_lr``).
    schedule: str = "linear"
    min_lr: float = 0.0
    #: Shares of the run: for rising to ``lr``, and before a ``linear`` or ``step`` schedule falls.
    warmup: float = 0.03
    hold: float = 0.3
    loss: str = "ce+dice"
    clip_grad: float | None = 1.0
    ema: bool = True
    #: The share of the run after which BatchNorm's statistics stay as they are.
    fix_norms: float | None = None
    drop_path_rate: float = 0.0
    #: False: train on random windows, each turned, zoomed and given each augmentation with the
    #: chance beside it. True, as in the papers: an epoch has each whole photo once as it is,
    #: and once for each augmentation.
    expand: bool = False
    #: The side of the random windows.
    window: int | None = None
    augmentations: tuple[tuple[str, float], ...] = (
        ("brightness", 0.8),
        ("contrast", 0.5),
        ("saturation", 0.5),
        ("white_balance", 0.5),
        ("blur", 0.1),
    )

    def __post_init__(self) -> None:
        for kind, names, known in (
            ("loss", self.loss.split("+"), LOSSES),
            ("optimizer", [self.optimizer], ("muon", "adamw")),
            ("schedule", [self.schedule], ("linear", "cosine", "step")),
            ("augmentation", [name for name, _ in self.augmentations], AUGMENTATIONS),
        ):
            for name in names:
                if name not in known:
                    raise UsageError(f"There is no {kind} {name!r}; there are {', '.join(known)}.")
        for name in ("batch_size", "epochs", "lr"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UsageError(f"{name} must be above 0, not {value}.")
        for name in ("size", "window"):
            if (value := getattr(self, name)) is not None and not 64 <= value <= 4096:
                raise UsageError(f"{name} must be from 64 to 4096, not {value}.")

    @property
    def copies(self) -> int:
        """How many times an epoch shows each photo."""
        return 1 + len(self.augmentations) if self.expand else 1

    def lr_factor(self, progress: float) -> float:
        """The learning rate as a share of ``lr``, when a share of the run is done."""
        floor = min(self.min_lr / (self.lr or 1), 1)
        if self.schedule == "cosine":
            height = (1 + math.cos(math.pi * progress)) / 2
        elif self.schedule == "step":
            height = float(progress < self.hold)
        else:
            height = min(1, (1 - progress) / (1 - self.hold))
        rise = min(1, 0.1 + 0.9 * progress / self.warmup) if self.warmup else 1
        return rise * (floor + (1 - floor) * height)


def _each(*names: str) -> tuple[tuple[str, float], ...]:
    return tuple((name, 1.0) for name in names)


_PAPER = Recipe(
    size=512,
    optimizer="adamw",
    lr=1e-4,
    encoder_lr_scale=1.0,
    warmup=0.0,
    clip_grad=None,
    ema=False,
    fix_norms=1.0,
    expand=True,
)
RECIPES = {
    "default": Recipe(),
    # The paper names no loss.
    "mixseg": replace(
        _PAPER,
        batch_size=8,
        epochs=300,
        schedule="cosine",
        min_lr=1e-7,
        drop_path_rate=0.1,
        augmentations=_each("rotate", "flip", "crop", "saturation", "brightness", "contrast"),
    ),
    # The paper names no input size and no optimizer. AdamW without decay is Adam.
    "manet": replace(
        _PAPER,
        batch_size=32,
        epochs=100,
        weight_decay=0.0,
        schedule="step",
        hold=0.25,
        min_lr=1e-5,
        loss="dice",
        augmentations=_each(
            *("horizontal_flip", "vertical_flip", "rotate", "brightness_contrast", "clahe", "crop"),
            *("rescale", "rgb_shift", "blur", "noise", "posterize", "hue_saturation"),
        ),
    ),
}


def get_recipe(recipe: str | Recipe, **changes: Any) -> Recipe:
    """A recipe, by name or as it is, with those changes that are not None."""
    if isinstance(recipe, str):
        if recipe not in RECIPES:
            raise UsageError(f"The recipes are {', '.join(RECIPES)}.{suggest(recipe, RECIPES)}")
        recipe = RECIPES[recipe]
    return replace(recipe, **{key: value for key, value in changes.items() if value is not None})


def complete(
    recipe: Recipe, *, photos: int, photo_side: float, model_size: int, start: str, on_cpu: bool
) -> Recipe:
    """Fill in what a recipe leaves open. ``start`` is leaf, imagenet or none."""
    # Enlarging small photos costs time and shows the model nothing new.
    size = recipe.size or min(model_size, max(64, math.ceil(photo_side / 32) * 32))
    batch_size = recipe.batch_size or (4 if on_cpu else 16)
    # 30 epochs, but at least 800 steps on a small set and only 20,000 on a large one.
    windows = min(max(30 * photos, 800 * batch_size), max(20_000 * batch_size, 2 * photos))
    scale = 0.2 if start == "imagenet" else 1.0
    # A few windows give statistics unlike a whole photo's, and trained weights can do without.
    fix_norms = 0.4 if start == "leaf" and batch_size < 8 else 1.0
    return replace(
        recipe,
        fix_norms=fix_norms if recipe.fix_norms is None else recipe.fix_norms,
        size=size,
        batch_size=batch_size,
        window=recipe.window or max(64, size // 2 if on_cpu else size * 3 // 4),
        epochs=recipe.epochs or math.ceil(windows / photos),
        lr=recipe.lr or (2e-3 if recipe.optimizer == "muon" else 1e-3),
        encoder_lr_scale=scale if recipe.encoder_lr_scale is None else recipe.encoder_lr_scale,
    )
