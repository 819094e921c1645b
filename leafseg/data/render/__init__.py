"""Rendered leaves with exact masks, for the demo, the tests and training."""

from leafseg.data.render.backgrounds import BACKGROUNDS
from leafseg.data.render.lesions import DISEASES
from leafseg.data.render.scene import Scene, render_leaf, write_rendered

__all__ = ["BACKGROUNDS", "DISEASES", "Scene", "render_leaf", "write_rendered"]
