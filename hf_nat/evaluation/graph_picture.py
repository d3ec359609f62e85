"""A DAT's graph as SVG. Vertices run down the page, so a long sentence is as readable as a short one."""

import itertools
from typing import Any

import torch
from torch import Tensor

from hf_nat.decoding import Hypothesis
from hf_nat.evaluation import svg
from hf_nat.evaluation.svg import CHOSEN, FAINT, INK, OTHER
from hf_nat.modeling import DatForConditionalGeneration
from hf_nat.modeling.fuzzy_alignment import visit_probabilities
from hf_nat.ops import dag_best_alignment

MIN_VISITS, MIN_LINK_USE, MIN_WORD_PROBABILITY, WORDS_SHOWN = 0.12, 0.05, 0.03, 3
ROW, SPINE, FIRST_COLUMN, COLUMN = 24, 130, 180, 178


def draw_paths(
    model: DatForConditionalGeneration, tokenizer: Any, input_ids: Tensor, found: Hypothesis, texts: tuple[str, str]
) -> str:
    """The likely vertices with their words and links, and the best path that spells what the search found."""
    graph = model(input_ids)
    words, transitions = graph.logits[0].float().log_softmax(-1).cpu(), graph.transitions.cpu()
    target = [tokenizer.bos_token_id, *found.words, tokenizer.eos_token_id]
    path = dag_best_alignment(words.T[None, target], transitions, torch.tensor([len(target)]), graph.graph_lengths)
    chosen = {vertex: word for vertex, word in zip(path[0].tolist(), target, strict=True) if vertex >= 0}
    visits = visit_probabilities(transitions.exp())[0, 0]
    return _render(*texts, words.exp(), visits, visits[:, None] * transitions[0].exp(), chosen, tokenizer)


def _render(
    source: str,
    translation: str,
    words: Tensor,
    visits: Tensor,
    link_use: Tensor,
    chosen: dict[int, int],
    tokenizer: Any,
) -> str:
    parts, y = svg.header(source, translation)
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
        parts.append(svg.text(SPINE + 14, y + 4, str(vertex), FAINT, 11))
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
            label = svg.piece_label(tokenizer.convert_ids_to_tokens(word))
            parts.append(svg.text(x + 4, y + 5, label, CHOSEN if on_path else INK, bold=on_path))
            parts.append(svg.text(x + COLUMN - 14, y + 4, f"{probability:.0%}", FAINT, 11, anchor="end"))

    legend = [
        "Blue: the chosen path. Orange: alternatives. The more paths use a dot or a link, the larger it is.",
        f"{len(shown)} of {len(visits)} vertices, with their likeliest words. A · joins a piece to the one before.",
    ]
    return svg.page(parts, y, legend)
