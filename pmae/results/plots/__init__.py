"""Figures, shared by the notebooks and the report. Each function returns a matplotlib figure."""

from pmae.results.plots.images import embedding_map, neighbours, reconstructions, samples, spectrum
from pmae.results.plots.records import confusion_matrix, hidden_share, loss_curve, scores
from pmae.results.plots.style import render

__all__ = [
    "confusion_matrix",
    "embedding_map",
    "hidden_share",
    "loss_curve",
    "neighbours",
    "reconstructions",
    "render",
    "samples",
    "scores",
    "spectrum",
]
