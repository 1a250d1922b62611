"""Put a report's figures on the page and into files.

They are SVG with their text kept as text, so the reader's browser draws names in any script.
"""

import base64
import io
from functools import cache
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text

from shrinkage_book.pages import sources
from shrinkage_book.pages.display import italic, say
from shrinkage_book.pages.markup import PHONE
from shrinkage_book.pages.phone import fit_phone

FONT = "DejaVu Sans"
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "shrinkage", "pdf.fonttype": 42}
MOST_DRAWN_POINTS = 500  # a larger cloud is kept as pixels, which is slower but makes a small file
DPI = 300  # of those


def show(figure: Figure, name: str, alt: str, caption: str) -> None:
    """Show a figure and use it up. If files are wanted, save ``figures/name``.svg and .pdf."""
    plt.close(figure)
    FigureCanvasAgg(figure)  # on which the phone's layout is measured
    drawable = _choose_fonts(figure)
    for line in (line for ax in figure.axes for line in ax.lines):
        line.set_rasterized(np.size(line.get_xdata()) > MOST_DRAWN_POINTS)
    with plt.rc_context(STYLE):
        wide = _svg(figure)
        figure.set_layout_engine("none")  # it is laid out now, and that is the slow part
        if out := sources.output_folder():
            folder = out / "figures"
            folder.mkdir(exist_ok=True)
            (folder / f"{name}.svg").write_bytes(wide)
            if drawable:
                figure.savefig(folder / f"{name}.pdf", dpi=DPI, metadata={"CreationDate": None})
        fits = fit_phone(figure)
        figure.set_layout_engine("none")
        source = f'<source media="{PHONE}" srcset="{_address(_svg(figure))}">' if fits else ""
    image = f'<picture>{source}<img alt="{escape(alt)}" src="{_address(wide)}"></picture>'
    extras = {"alt": alt, "interactive": f'<div class="plot">{image}</div>'}
    bundle = {"image/svg+xml": wide.decode(), "text/plain": alt}
    display(bundle, metadata={"shrinkage": extras}, raw=True)
    say(italic(caption))


def _svg(figure: Figure) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=DPI, metadata={"Date": None})
    return stream.getvalue()


def _address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _choose_fonts(figure: Figure) -> bool:
    """Give each text installed fonts for its letters. Say whether every letter has one."""
    complete = True
    for text in figure.findobj(Text):
        fonts = dict.fromkeys(_font_with(letter) for letter in text.get_text() if letter > "~")
        complete &= None not in fonts
        if others := [font for font in fonts if font and font != FONT]:
            text.set_fontfamily([FONT, *others, "sans-serif"])
    return complete


@cache
def _font_with(letter: str) -> str | None:
    upright = [
        f for f in fontManager.ttflist if f.style == "normal" and f.weight in (400, "normal")
    ]
    for font in sorted(upright, key=lambda font: (font.name != FONT, font.name)):
        placeholder = font.name.replace(" ", "").startswith("LastResort")  # it draws the boxes
        if not placeholder and ord(letter) in _letters_in(font.fname):
            return font.name
    return None


@cache
def _letters_in(file: str) -> frozenset[int]:
    try:
        return frozenset(get_font(file).get_charmap())
    except (RuntimeError, OSError):  # a font of bitmaps, or one that has been removed
        return frozenset()
