"""A report, built block by block from top to bottom."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("shamba_featurestore.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Report:
    """An HTML page. Everything passed in is shown as text, never as markup.

    report = Report("Fleet profile", "412 devices")
    report.table([{"channel": "flow_lpm", "missing": 0.02}])
    with report.chart("Coverage", x="day", y="share") as axes:
        axes.plot(days, shares, label="all devices")
    report.write(path)
    """

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._blocks: list[dict[str, object]] = []

    def heading(self, text: str) -> None:
        """Start a section."""
        self._add("heading", text=text)

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._add("text", text=text)

    def warning(self, text: str) -> None:
        """Add a paragraph that the reader must not miss."""
        self._add("warning", text=text)

    def figures(self, figures: Mapping[str, object]) -> None:
        """Add a row of headline figures, by label."""
        self._add("figures", figures={label: show(value) for label, value in figures.items()})

    def table(self, rows: Iterable[Mapping[str, object]], caption: str = "") -> None:
        """Add a table whose columns are the rows' keys. No rows add nothing."""
        rows = list(rows)
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[show(row.get(column)) for column in columns] for row in rows]
        numeric = [not any(isinstance(row.get(column), str) for row in rows) for column in columns]
        if rows:
            self._add("table", caption=caption, columns=columns, cells=cells, numeric=numeric)

    @contextmanager
    def chart(self, title: str, *, x: str = "", y: str = "", wide: bool = False) -> Iterator[Axes]:
        """Give matplotlib axes to draw on. Narrow charts sit in pairs; labels make a legend."""
        from shamba_featurestore.report import charts  # matplotlib takes a second to import

        with charts.styled_axes(wide=wide) as axes:
            axes.set(xlabel=x, ylabel=y)
            yield axes
            if axes.get_legend() is None and axes.get_legend_handles_labels()[1]:
                axes.legend()
            self._add("chart", title=title, source=charts.as_data_uri(axes), wide=wide)

    def html(self) -> str:
        """Render the whole page."""
        template = _TEMPLATES.get_template("page.html")
        return template.render(title=self.title, subtitle=self.subtitle, blocks=self._blocks)

    def write(self, path: Path) -> None:
        """Save the page, creating its folder if need be."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.html(), encoding="utf-8")

    def _add(self, kind: str, **content: object) -> None:
        self._blocks.append({"kind": kind, **content})


def show(value: object) -> str:
    """Write a cell: counts with commas, other numbers to three places, a dash for none."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3f}"
    return str(value)
