"""Pivot back-translation (Huang et al. 2023), its ablations, and bridging: what to make of each real pair."""

import itertools
import random
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from hf_nat.data.examples import Columns
from hf_nat.data.filtering import PairFilter
from hf_nat.inference.routes import pivots
from hf_nat.inference.sentences import SentenceTranslator
from hf_nat.tokenization.languages import Direction

Mode = Literal["pivot", "random", "source", "bridge"]
SYNTHETIC_COLUMNS = ["source", "target", "source_lang", "target_lang", "synthetic", "pivot_lang"]


class Route(NamedTuple):
    """Translate one side of a real pair into `language`, and put the result in place of one side."""

    language: str
    translates: Literal["source", "target"] = "target"
    replaces: Literal["source", "target"] = "source"
    via: str = "direct"


def routes(mode: Mode, trained: Sequence[Direction], direction: Direction) -> list[Route]:
    """The routes that a real pair of this direction draws from.

    "pivot": into each other language, over trained directions only, through a pivot where needed.
    "random": into each other language, always directly.
    "source": into the pair's own source language.
    "bridge": translate one real side in a trained direction, to pair it with the other side in an untrained one.
    """
    if mode not in get_args(Mode):
        raise ValueError(f"Unknown mode {mode!r}. Choose from: {', '.join(get_args(Mode))}.")
    source, target = direction
    others = sorted({language for pair in trained for language in pair} - {target})
    if mode == "random":
        return [Route(language) for language in others]
    if mode == "source":
        return [Route(source)] if (target, source) in trained else []
    if mode == "bridge":
        thirds = [language for language in others if language != source]
        return [
            *(
                Route(new, "source", "source")
                for new in thirds
                if (source, new) in trained and (new, target) not in trained
            ),
            *(
                Route(new, "target", "target")
                for new in thirds
                if (target, new) in trained and (source, new) not in trained
            ),
        ]
    ways = {new: ["direct"] if (target, new) in trained else pivots(trained, target, new) for new in others}
    return [Route(language, via=vias[0]) for language, vias in ways.items() if vias]


def describe_missing_routes(mode: Mode, trained: Sequence[Direction], directions: Sequence[Direction]) -> str | None:
    """Name the languages that real pairs of these directions cannot be back-translated into."""
    if mode not in ("pivot", "source"):
        return None
    missing = set()
    for direction in directions:
        wanted = (
            {direction.source}
            if mode == "source"
            else {route.language for route in routes("random", trained, direction)}
        )
        reached = {route.language for route in routes(mode, trained, direction)}
        missing |= {f"{direction.target} to {language}" for language in wanted - reached}
    return f"No route over the trained directions leads from {', '.join(sorted(missing))}." if missing else None


class BackTranslator:
    """Turns a batch of real rows into synthetic ones, on the translator's current weights.

    Args:
        share: of the real rows that get a synthetic one.
        pair_filter: drops synthetic pairs that could not be trained on.
        options: for the search.
    """

    def __init__(
        self, translator: SentenceTranslator, mode: Mode, share: float, pair_filter: PairFilter, **options: Any
    ) -> None:
        self.translator, self.mode, self.share = translator, mode, share
        self.pair_filter, self.options = pair_filter, options

    def __call__(self, rows: Columns, indices: Sequence[int], seed: object) -> Columns:
        """Each row's draw depends only on the seed and its index, not on how rows are batched or shared out."""
        tokenizer, trained = self.translator.tokenizer, self.translator.directions
        pairs = list(zip(rows["source_lang"], rows["target_lang"], strict=True))
        directions = {pair: Direction(*map(tokenizer.resolve_language, pair)) for pair in set(pairs)}
        choices = {pair: routes(self.mode, trained, direction) for pair, direction in directions.items()}
        drawn: dict[int, Route] = {}
        for row, (index, pair, synthetic) in enumerate(
            zip(indices, pairs, rows.get("synthetic") or [False] * len(pairs), strict=True)
        ):
            generator = random.Random(f"{seed} {index}")
            if choices[pair] and not synthetic and generator.random() < self.share:
                drawn[row] = generator.choice(choices[pair])

        translations: dict[int, str] = {}
        for via in sorted({route.via for route in drawn.values()}):
            group = {row: route for row, route in drawn.items() if route.via == via}
            texts = [rows[route.translates][row] or "" for row, route in group.items()]
            if via != "direct":
                texts = self.translator.translate(texts, via, **self.options)
            texts = self.translator.translate(texts, [route.language for route in group.values()], **self.options)
            translations.update(zip(group, texts, strict=True))

        made: list[dict[str, Any]] = []
        for row, route in drawn.items():
            real = {"source": rows["source"][row] or "", "target": rows["target"][row] or ""}
            real["source_lang"], real["target_lang"] = directions[pairs[row]]
            # In bridging, the real side that was translated is the pivot.
            pivot = real[f"{route.translates}_lang"] if route.translates == route.replaces else route.via
            new_side = {route.replaces: translations[row], f"{route.replaces}_lang": route.language}
            made.append({**real, **new_side, "synthetic": True, "pivot_lang": None if pivot == "direct" else pivot})

        sources, targets = (tokenizer.encode_pieces([pair[side] for pair in made]) for side in ("source", "target"))
        kept = list(itertools.compress(made, self.pair_filter.keeps(sources, targets)))
        return {name: [pair[name] for pair in kept] for name in SYNTHETIC_COLUMNS}
