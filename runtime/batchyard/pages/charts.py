"""Charts, as the plain dictionaries that plotly.js takes. The page adds fonts, colours and margins."""

import html
from collections.abc import Sequence
from typing import Any

Figure = dict[str, Any]
"""`data` and `layout`, of lists and numbers that JSON can hold."""

BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, GREY = PALETTE = (
    "#3b74c4", "#e39a2d", "#3f9d6a", "#d1504a", "#8b68c0", "#35a3b0", "#8d96a3",
)  # fmt: skip
_LABEL_LENGTH = 24


def plain(text: str) -> str:
    """For every text from a user, since plotly.js reads tags and links in labels."""
    return html.escape(text, quote=False)


def figure(traces: Sequence[dict[str, Any]], *, x: str = "", y: str = "", **layout: Any) -> Figure:
    """`x` and `y` are the axes' titles. Other keywords are plotly.js's layout attributes."""
    for axis, title in ("xaxis", x), ("yaxis", y):
        layout[axis] = {"title": {"text": plain(title)}} | layout.get(axis, {})
    return {"data": list(traces), "layout": layout}


def ranking(names: Sequence[str], values: Sequence[float], unit: str, colour: str = BLUE) -> Figure:
    """Horizontal bars, the first at the top."""
    places = list(range(len(names)))
    labels = [name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…" for name in names]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": list(values),
        "y": places,
        "customdata": [plain(name) for name in names],
        "hovertemplate": f"%{{customdata}}: %{{x:,}} {unit}<extra></extra>",
        "marker": {"color": colour},
        "text": [f"{value:,}" for value in values],
        "textposition": "outside",
    }
    axis = {
        "tickvals": places,
        "ticktext": [plain(label) for label in labels],
        "range": [max(len(names), 5) - 0.5, -0.5],
        "showgrid": False,
    }
    return figure(
        [bars],
        x=unit,
        yaxis=axis,
        xaxis={"showticklabels": False, "range": [0, 1.2 * max(values, default=0)]},
        hovermode="closest",
    )
