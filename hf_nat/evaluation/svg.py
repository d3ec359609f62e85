"""What the pictures share: colours, text that stays text, and the page."""

import html
import re
import textwrap
import unicodedata

WIDTH, LINE, HEADER_COLUMNS = 720, 20, 76
CHOSEN, OTHER, INK, FAINT = "#1d5fc4", "#d9822b", "#1f2328", "#656d76"
_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


def text(
    x: float, y: float, content: str, colour: str, size: int = 14, bold: bool = False, anchor: str = "start"
) -> str:
    style = f'fill="{colour}" font-size="{size}" text-anchor="{anchor}"' + ' font-weight="bold"' * bold
    return f'<text x="{x}" y="{y}" {style}>{html.escape(_NOT_IN_XML.sub("�", content))}</text>'


def columns_of(content: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in content)


def piece_label(piece: str) -> str:
    return piece[1:] or "␣" if piece.startswith("▁") else piece if piece.startswith("<") else f"·{piece}"


def header(source: str, translation: str) -> tuple[list[str], int]:
    """Its elements, and how far down it reaches."""
    parts, y = [], 6
    for label, sentence, colour in ("Source", source, INK), ("Output", translation, CHOSEN):
        parts.append(text(12, y + LINE, label, FAINT, 12))
        for line in textwrap.wrap(sentence, HEADER_COLUMNS // (1 + (columns_of(sentence) > len(sentence)))):
            parts.append(text(66, y := y + LINE, line, colour))
    return parts, y


def page(parts: list[str], y: int, legend: list[str]) -> str:
    """With the legend below `y`."""
    parts = [*parts, *(text(12, y + 31 + 17 * number, line, FAINT, 12) for number, line in enumerate(legend))]
    height = y + 26 + 17 * len(legend)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="Helvetica, Arial, sans-serif">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
