"""The house style of charts, and their conversion to images that a page can hold."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, NullFormatter

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GUIDE = "#9aa5a0"


@contextmanager
def styled_axes(*, wide: bool) -> Iterator[Axes]:
    """Give fresh axes, with the house style in force while they are drawn on and saved."""
    with matplotlib.rc_context(
        {
            "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.edgecolor": GUIDE,
            "axes.grid": True,
            "axes.axisbelow": True,
            "grid.color": "#e8ecea",
            "font.size": 9,
            "legend.frameon": False,
            "svg.hashsalt": "shamba",  # the same data gives the same bytes
            "text.parse_math": False,  # a field named "$ in, $ out" is not a formula
        }
    ):
        yield Figure(figsize=(10, 3.6) if wide else (5, 3.6), layout="constrained").add_subplot()


def as_data_uri(axes: Axes) -> str:
    """Render as an SVG image. Inside an `img`, no label can act as markup."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    # Matplotlib labels a logarithmic axis with formulas, which are switched off.
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter("{x:,.12g}")
            axis.set_minor_formatter(NullFormatter())
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
