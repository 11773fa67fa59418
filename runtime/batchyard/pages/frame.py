"""One HTML file that needs no network. Jinja2 escapes every text, and the page's policy forbids fetching."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from plotly.offline import get_plotlyjs

from batchyard.pages.charts import PALETTE, Figure
from batchyard.pages.tables import Table


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Panel:
    title: str
    note: str = ""
    figure: Figure | None = None
    table: Table | None = None
    """Beneath a figure, it is folded away."""
    wide: bool = True
    """Two that are not wide share a row."""
    points: Sequence[tuple[str, str]] = ()
    """Headings, each with a sentence."""
    drawing: str = ""
    """For the page's own script: the `data-drawing` of an empty element of the class `drawing`."""


def render(
    title: str,
    subtitle: str,
    tiles: Sequence[Tile],
    panels: Sequence[Panel],
    *,
    script: str = "",
    data: object = None,
) -> str:
    """`script` is the project's own JavaScript, in which `data` and `palette` are constants."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    library = get_plotlyjs() if any(panel.figure for panel in panels) else ""
    return template.render(
        title=title,
        subtitle=subtitle,
        tiles=tiles,
        panels=panels,
        library=library,
        palette=PALETTE,
        script=script,
        data=data,
    )
