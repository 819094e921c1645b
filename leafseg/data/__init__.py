"""Photos, annotations, splits, augmentation and rendered leaves."""
