"""Masks to numbers. These work on anyone's masks, and need no model."""

from leafseg.measure.agreement import Agreement, agreement, ccc
from leafseg.measure.masks import Measurements, measure_mask
from leafseg.measure.regions import Leaf, Lesion
from leafseg.measure.scores import Scores, Tally
from leafseg.measure.severity import audpc, horsfall_barratt, severity, why_no_severity

__all__ = [
    "Agreement",
    "Leaf",
    "Lesion",
    "Measurements",
    "Scores",
    "Tally",
    "agreement",
    "audpc",
    "ccc",
    "horsfall_barratt",
    "measure_mask",
    "severity",
    "why_no_severity",
]
