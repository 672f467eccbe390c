"""The host step of kmeans.toml."""

import numpy as np


def recentre(points, labels, centres):
    """Move each centre to the mean of its points. A centre with no points stays where it is."""
    for label in np.unique(labels):
        centres[label] = points[labels == label].mean(axis=0, dtype=np.float64)
