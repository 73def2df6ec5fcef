"""The report's t-SNE pictures of both sides' features, before and after training."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from sklearn.manifold import TSNE

from kmatch.errors import UserError
from kmatch.report import charts
from kmatch.report.markup import Html, figure, notice, panel, section
from kmatch.storage.run import Run

FEWEST_PAIRS = 5

_TITLE = "The two sides' features"
_READING = (
    "Each mark is one text from a sample of dev, placed by t-SNE so that texts with similar "
    "features lie close together. Where the colours mix, the model represents both sides alike. "
    "Each picture has its own layout, and the sizes of gaps mean nothing."
)


def feature_maps(run: Run, was_trained: bool) -> Html:
    files = {"Before training": run.first_features}
    if was_trained:
        files["After training, at the best checkpoint"] = run.best_features
    panels = [_plot(title, _load(path)) for title, path in files.items() if path.exists()]
    if not panels:
        return section(_TITLE, notice("No features were recorded."))
    return section(_TITLE, figure([*panels, charts.legend(["text_a", "text_b"], "●✕")], _READING))


def on_a_plane(features: np.ndarray) -> np.ndarray:
    """Projects `[2, pairs, dim]` to `[2, pairs, 2]` by t-SNE, with one layout for both sides."""
    points = np.concatenate(features)
    perplexity = min(30, (len(points) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
    return tsne.fit_transform(points).reshape(2, -1, 2)


def _load(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (ValueError, EOFError):
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None


def _plot(title: str, features: np.ndarray) -> Html:
    if features.shape[1] < FEWEST_PAIRS:
        return panel(title, notice(f"A picture needs {FEWEST_PAIRS} pairs on dev, or more."))
    if not np.isfinite(features).all() or (features == features[0, 0]).all():
        return panel(title, notice("The features are all the same, or not all finite."))

    def draw(axes: Axes) -> None:
        for side, mark, colour in zip(on_a_plane(features), "ox", charts.COLOURS, strict=False):
            axes.plot(*side.T, mark, color=colour, markersize=3.5, alpha=0.65)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="lightgrey")

    return charts.chart(title, draw, width=5.2)
