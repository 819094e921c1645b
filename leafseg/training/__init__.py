"""Losses, recipes, the training loop and model comparison."""

from leafseg.training.losses import CrossEntropyLoss, DiceLoss, FocalLoss, TverskyLoss
from leafseg.training.recipes import RECIPES, Recipe

__all__ = ["RECIPES", "CrossEntropyLoss", "DiceLoss", "FocalLoss", "Recipe", "TverskyLoss"]
