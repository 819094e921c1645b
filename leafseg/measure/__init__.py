"""Masks to numbers. These work on anyone's masks, and need no model."""

from leafseg.measure.agreement import Agreement, agreement
from leafseg.measure.regions import Region, find_leaves, find_lesions
from leafseg.measure.scores import Scores, Tally
from leafseg.measure.severity import class_areas, severity, why_no_severity

__all__ = [
    "Agreement",
    "Region",
    "Scores",
    "Tally",
    "agreement",
    "class_areas",
    "find_leaves",
    "find_lesions",
    "severity",
    "why_no_severity",
]
