"""Draws plots as images inside the page.

No user's text reaches matplotlib, which would read `$` as mathematics and lacks most scripts:
names go in a `legend`, which the browser draws.
"""

import base64
import io
from collections.abc import Callable, Iterable, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kmatch.report.markup import Html, panel, tag, user_text

# After Okabe and Ito: colour-blind readers can tell them apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MOST_POINTS = 200  # A longer line is thinned to this many.

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "kmatch",  # The same run gives the same page.
}


def chart(title: str, draw: Callable[[Axes], object], width: float = 3.4) -> Html:
    """Returns a panel with whatever `draw` plots, as an inline SVG image."""
    svg = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]):
        canvas = Figure((width, 0.75 * width), layout="constrained")
        draw(canvas.add_subplot())
        canvas.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return panel(title, tag("img", src=source, alt=f"Plot: {title}"))


def legend(names: Iterable[str], marks: Sequence[str] = "●" * len(COLOURS)) -> Html:
    """Returns a legend that gives each name the colour at its position in `COLOURS`."""
    entries = (
        tag("span", tag("span", f"{mark} ", style=f"color:{colour}"), user_text(name))
        for name, mark, colour in zip(names, marks, COLOURS, strict=False)
    )
    return tag("div", *entries, class_="legend")


def thinned(points: np.ndarray, most: int = MOST_POINTS) -> np.ndarray:
    """Returns at most `most` evenly spaced rows, including the first and the last."""
    return points[np.linspace(0, len(points) - 1, min(len(points), most)).round().astype(int)]
