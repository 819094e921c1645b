"""How well estimated severities agree with true ones."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leafseg.errors import UsageError


@dataclass(frozen=True)
class Agreement:
    """Figures that the values leave undefined are NaN."""

    photos: int
    #: Lin's concordance correlation coefficient.
    ccc: float = math.nan
    pearson_r: float = math.nan
    #: CCC / r: 1 when the best line is the 1:1 line.
    bias_factor: float = math.nan
    mean_absolute_error: float = math.nan
    #: Positive when the estimates are too high.
    mean_error: float = math.nan
    root_mean_square_error: float = math.nan


def agreement(truth: ArrayLike, estimate: ArrayLike) -> Agreement:
    x, y = np.asarray(truth, float), np.asarray(estimate, float)
    if x.shape != y.shape:
        raise UsageError(f"There are {x.size} true values and {y.size} estimates.")
    if not len(x):
        return Agreement(0)
    covariance = ((x - x.mean()) * (y - y.mean())).mean()  # all moments are 1/n, as Lin's
    spread = x.var() + y.var() + (x.mean() - y.mean()) ** 2
    deviations = x.std() * y.std()
    return Agreement(
        photos=len(x),
        ccc=float(2 * covariance / spread) if len(x) > 1 and spread else math.nan,
        pearson_r=float(covariance / deviations) if deviations else math.nan,
        bias_factor=float(2 * deviations / spread) if deviations else math.nan,
        mean_absolute_error=float(abs(y - x).mean()),
        mean_error=float((y - x).mean()),
        root_mean_square_error=float(np.sqrt(((y - x) ** 2).mean())),
    )


def ccc(truth: ArrayLike, estimate: ArrayLike) -> float:
    """Lin's concordance correlation coefficient."""
    return agreement(truth, estimate).ccc
