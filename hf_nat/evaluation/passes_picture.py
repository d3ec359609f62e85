"""A CMLM's passes as SVG: what each masked, and what it changed."""

import math
from typing import Any

from torch import Tensor

from hf_nat.decoding import Constraints, Hypothesis
from hf_nat.decoding.mask_predict import Pass
from hf_nat.evaluation import svg
from hf_nat.evaluation.svg import CHOSEN, FAINT, INK, OTHER, WIDTH
from hf_nat.modeling import CmlmForConditionalGeneration

LEFT, ROW, CHARACTER = 66, 30, 8.4
LEGEND = [
    "Shaded: masked before the pass. Orange: changed by it. The bar under a piece is its probability.",
    "These are the passes of the length that won. A · joins a piece to the one before.",
]


def draw_passes(
    model: CmlmForConditionalGeneration,
    tokenizer: Any,
    input_ids: Tensor,
    constraints: Constraints,
    chosen: Hypothesis,
    texts: tuple[str, str],
    **options: Any,
) -> str:
    config, mask = model.search_config(**options), input_ids >= 0
    (found,) = model.candidates(
        input_ids, mask, [constraints], config, config.lengths, model.run_stage, keep_passes=True
    )
    winner = next((candidate for candidate in found if candidate.hypothesis.words == chosen.words), found[0])
    return _render(winner.passes, tokenizer, *texts)


def _render(passes: list[Pass], tokenizer: Any, source: str, translation: str) -> str:
    parts, y = svg.header(source, translation)
    labels = [list(map(svg.piece_label, tokenizer.convert_ids_to_tokens(one.words))) for one in passes]
    widths = [10 + CHARACTER * max(map(svg.columns_of, column)) for column in zip(*labels, strict=True)]
    # A long sentence wraps into blocks, each with every pass, so that a position stays in one column.
    blocks: list[dict[int, float]] = []
    x = math.inf
    for position, width in enumerate(widths):
        if x + width > WIDTH - 8:
            blocks.append({})
            x = LEFT
        blocks[-1][position] = x
        x += width + 3
    for block in blocks:
        y += 12
        for number, one in enumerate(passes):
            y += ROW
            parts.append(svg.text(12, y - 8, f"Pass {number + 1}", FAINT, 12))
            for position, x in block.items():
                changed, width = (
                    number > 0 and one.words[position] != passes[number - 1].words[position],
                    widths[position],
                )
                if one.masked[position]:
                    box = f'x="{x:.1f}" y="{y - 24}" width="{width:.1f}" height="22" rx="3"'
                    parts.append(f'<rect {box} fill="{CHOSEN}" fill-opacity="0.14"/>')
                bar = f'x="{x:.1f}" y="{y - 2}" width="{width * math.exp(one.scores[position]):.1f}" height="2"'
                parts.append(f'<rect {bar} fill="{CHOSEN}"/>')
                label, middle = labels[number][position], round(x + width / 2, 1)
                parts.append(svg.text(middle, y - 8, label, OTHER if changed else INK, bold=changed, anchor="middle"))
    return svg.page(parts, y, LEGEND)
