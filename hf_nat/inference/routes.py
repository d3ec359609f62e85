"""Ways from one language to another over the directions that a model was trained on."""

from collections.abc import Iterable

from hf_nat.tokenization.languages import Direction


def trained_directions(config: object) -> list[Direction]:
    """Empty for a model that did not record them."""
    return [Direction.parse(name) for name in getattr(config, "trained_directions", [])]


def pivots(directions: Iterable[Direction], source: str, target: str) -> list[str]:
    """The languages with a trained direction from `source` and one to `target`, best connected first."""
    trained = set(directions)
    middles = {middle for start, middle in trained if start == source and (middle, target) in trained}
    return sorted(middles - {source, target}, key=lambda middle: (-sum(middle in pair for pair in trained), middle))
