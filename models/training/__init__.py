"""Training, normalizing, pruning and exporting detectors."""
