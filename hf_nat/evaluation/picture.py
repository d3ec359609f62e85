"""One sentence's graph as SVG. Vertices run down the page, so a long sentence is as readable as a short one."""

import dataclasses
import html
import itertools
import re
import textwrap
import unicodedata
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_nat.files import opened_for_replacing
from hf_nat.inference import Translator
from hf_nat.inference.sentences import evaluating
from hf_nat.modeling import DatForConditionalGeneration
from hf_nat.modeling.fuzzy_alignment import visit_probabilities
from hf_nat.ops import dag_best_alignment

MIN_VISITS, MIN_LINK_USE, MIN_WORD_PROBABILITY, WORDS_SHOWN = 0.12, 0.05, 0.03, 3
WIDTH, ROW, LINE, SPINE, FIRST_COLUMN, COLUMN, HEADER_COLUMNS = 720, 24, 20, 130, 180, 178, 76
CHOSEN, OTHER, INK, FAINT = "#1d5fc4", "#d9822b", "#1f2328", "#656d76"
_NOT_IN_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclasses.dataclass(repr=False)
class GraphPicture:
    """A notebook displays it."""

    svg: str
    translation: str

    def save(self, path: str | PathLike[str]) -> None:
        with opened_for_replacing(Path(path)) as file:
            file.write(self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


@torch.inference_mode()
def draw_graph(
    model: PreTrainedModel, tokenizer: Any, text: str, tgt_lang: str | None = None, **options: Any
) -> GraphPicture:
    """Draw the likely vertices with their words and links, and the best path that spells the search's translation."""
    if not isinstance(model, DatForConditionalGeneration):
        raise ValueError(f"Only a DAT has a graph to draw, not a {type(model).__name__}.")
    translator = Translator(model, tokenizer, engine="eager")
    text, tokenizer = " ".join(text.split()), translator.tokenizer
    ((translation,),) = translator.translate_texts([text], tgt_lang, **options)
    if not translation.lines:
        raise ValueError("There are no words in the text, so there is no graph.")
    inputs = tokenizer(text, tgt_lang=translator.target_language(tgt_lang), return_tensors="pt").to(model.device)
    with evaluating(model):
        graph = model(**inputs)
    words, transitions = graph.logits[0].float().log_softmax(-1).cpu(), graph.transitions.cpu()
    target = [tokenizer.bos_token_id, *translation.lines[0].words, tokenizer.eos_token_id]
    path = dag_best_alignment(words.T[None, target], transitions, torch.tensor([len(target)]), graph.graph_lengths)
    chosen = {vertex: word for vertex, word in zip(path[0].tolist(), target, strict=True) if vertex >= 0}
    visits = visit_probabilities(transitions.exp())[0, 0]
    svg = _render(
        text, translation.text, words.exp(), visits, visits[:, None] * transitions[0].exp(), chosen, tokenizer
    )
    return GraphPicture(svg, translation.text)


def _render(
    source: str,
    translation: str,
    words: Tensor,
    visits: Tensor,
    link_use: Tensor,
    chosen: dict[int, int],
    tokenizer: Any,
) -> str:
    parts, y = [], 6
    for label, sentence, colour in ("Source", source, INK), ("Output", translation, CHOSEN):
        parts.append(_text(12, y + LINE, label, FAINT, 12))
        wide = any(unicodedata.east_asian_width(character) == "W" for character in sentence)
        for line in textwrap.wrap(sentence, HEADER_COLUMNS // (1 + wide)):
            parts.append(_text(66, y := y + LINE, line, colour))
    shown = sorted({*chosen, *(visits >= MIN_VISITS).nonzero()[:, 0].tolist()})
    heights = {vertex: y + 32 + ROW * row for row, vertex in enumerate(shown)}

    path_links = list(itertools.pairwise(chosen))
    likely = [(u, v) for u, v in (link_use >= MIN_LINK_USE).nonzero().tolist() if u in heights and v in heights]
    for u, v in [*(link for link in likely if link not in path_links), *path_links]:  # The path goes on top.
        rows = (heights[v] - heights[u]) / ROW
        bend = SPINE - (0 if rows == 1 else min(160, 14 + 15 * rows))
        colour, opacity = (CHOSEN, 1) if (u, v) in path_links else (OTHER, 0.7)
        curve = f"M{SPINE} {heights[u]}C{bend:g} {heights[u]} {bend:g} {heights[v]} {SPINE} {heights[v]}"
        parts.append(
            f'<path d="{curve}" fill="none" '
            f'stroke="{colour}" stroke-opacity="{opacity}" stroke-width="{1 + 4 * link_use[u, v]:.1f}"/>'
        )

    for vertex, y in heights.items():
        colour = CHOSEN if vertex in chosen else OTHER
        parts.append(
            f'<circle cx="{SPINE}" cy="{y}" r="{3.5 + 4 * visits[vertex]:.1f}" fill="{colour}" stroke="white"/>'
        )
        parts.append(_text(SPINE + 14, y + 4, str(vertex), FAINT, 11))
        best, *others = words[vertex].topk(WORDS_SHOWN).indices.tolist()
        ranked = [
            chosen.get(vertex, best),
            best,
            *(word for word in others if words[vertex, word] >= MIN_WORD_PROBABILITY),
        ]
        for column, word in enumerate(list(dict.fromkeys(ranked))[:WORDS_SHOWN]):
            x, probability, on_path = FIRST_COLUMN + COLUMN * column, words[vertex, word], chosen.get(vertex) == word
            for share, opacity in (1, 0.06), (probability, 0.14):
                bar = f'x="{x}" y="{y - 10}" width="{(COLUMN - 10) * share:.1f}" height="20" rx="3"'
                parts.append(f'<rect {bar} fill="{colour}" fill-opacity="{opacity}"/>')
            piece = tokenizer.convert_ids_to_tokens(word)
            label = piece[1:] or "␣" if piece.startswith("▁") else piece if piece.startswith("<") else f"·{piece}"
            parts.append(_text(x + 4, y + 5, label, CHOSEN if on_path else INK, bold=on_path))
            parts.append(_text(x + COLUMN - 14, y + 4, f"{probability:.0%}", FAINT, 11, anchor="end"))

    y += 14
    for line in (
        "Blue: the chosen path. Orange: alternatives. The more paths use a dot or a link, the larger it is.",
        f"{len(shown)} of {len(visits)} vertices, with their likeliest words. A · joins a piece to the one before.",
    ):
        parts.append(_text(12, y := y + 17, line, FAINT, 12))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 12}" viewBox="0 0 {WIDTH} {y + 12}" '
        'font-family="Helvetica, Arial, sans-serif">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _text(
    x: float, y: float, content: str, colour: str, size: int = 14, bold: bool = False, anchor: str = "start"
) -> str:
    style = f'fill="{colour}" font-size="{size}" text-anchor="{anchor}"' + ' font-weight="bold"' * bold
    return f'<text x="{x}" y="{y}" {style}>{html.escape(_NOT_IN_XML.sub("�", content))}</text>'
