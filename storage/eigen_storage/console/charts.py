"""How both commands draw: one style, in which text is shown as it is written, and never read as TeX."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

INK, MUTED, FAINT = "#1c2430", "#667085", "#e7eaef"
BLUE, ORANGE = "#2563c9", "#e0731b"
PALETTE = (
    BLUE,
    ORANGE,
    "#17977a",
    "#c2417f",
    "#7a55c7",
    "#c9a40e",
    "#38a8d8",
    "#8a5a3c",
    "#76a832",
    "#cf3b32",
)

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#c4cad4",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.color": "#c4cad4",
    "ytick.color": "#c4cad4",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.04,
    "lines.solid_capstyle": "butt",
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",  # the viewer draws the text, and so has a font for every script
    "svg.hashsalt": "eigen-service",
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and rendered inside. The user's matplotlibrc has no say."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(figure: Figure, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Date": None} if kind == "svg" else None)
    return file.getvalue()


def label(text: str, longest: int = 24) -> str:
    """A user's text, short enough for a figure, and without characters that SVG cannot hold.

    >>> label("a\\0b" + "c" * 9, 8)
    'a�bcccc…'
    """
    text = "".join(c if c.isprintable() else "�" for c in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def plain_numbers(axis: Axis) -> None:
    """For a logarithmic axis, whose usual labels are TeX."""
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
