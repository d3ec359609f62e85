"""A few numbers for each pair of a corpus, so that training can choose pairs while their text stays on disk."""

import dataclasses
import functools
import hashlib
import zlib

import numpy as np
from datasets import Dataset
from tqdm.auto import tqdm

from hf_nat.data.corpus import CHUNK_ROWS
from hf_nat.data.filtering import Drop, PairFilter
from hf_nat.modeling.searchers import length_limit
from hf_nat.tokenization import NatTokenizer
from hf_nat.tokenization.languages import Direction


@dataclasses.dataclass
class CorpusIndex:
    """Each array has an entry for each row."""

    directions: list[Direction]
    direction_ids: np.ndarray
    synthetic: np.ndarray
    drops: np.ndarray
    source_hashes: np.ndarray
    target_hashes: np.ndarray
    original_rows: int  # Later ones were made by augmentation.
    mean_source_tokens: float = 0.0
    target_pieces: dict[str, set[int]] = dataclasses.field(default_factory=dict)  # By language
    longest_source: int = 0  # In pieces, and not counting a few that are far longer than the rest

    def is_original(self, rows: np.ndarray) -> np.ndarray:
        """Neither synthetic nor augmented."""
        return ~self.synthetic[rows] & (rows < self.original_rows)

    def rows_by_direction(self) -> dict[Direction, np.ndarray]:
        """The kept rows, for each direction that has any."""
        kept = self.drops == Drop.KEPT
        rows = {name: np.flatnonzero(kept & (self.direction_ids == id_)) for id_, name in enumerate(self.directions)}
        return {name: found for name, found in rows.items() if len(found)}

    def real_directions(self) -> list[Direction]:
        return sorted(name for name, rows in self.rows_by_direction().items() if not self.synthetic[rows].all())

    def digest(self) -> str:
        """Differs if training would see other data."""
        digest = hashlib.sha256(repr(self.directions).encode())
        for array in self.direction_ids, self.drops, self.source_hashes, self.target_hashes:
            digest.update(array.data)
        return digest.hexdigest()


def index_corpus(
    corpus: Dataset, original_rows: int, tokenizer: NatTokenizer, pair_filter: PairFilter, progress_bar: bool
) -> CorpusIndex:
    blank = functools.partial(np.zeros, len(corpus))
    index = CorpusIndex(
        [], blank(np.uint16), blank(bool), blank(np.uint8), blank(np.uint32), blank(np.uint32), original_rows
    )
    direction_ids: dict[tuple[str, str], int] = {}
    length_counts = np.zeros(length_limit(pair_filter.config), np.int64)
    starts = range(0, len(corpus), CHUNK_ROWS)
    for start in tqdm(starts, "Measuring pairs", unit_scale=CHUNK_ROWS, leave=False, disable=not progress_bar or None):
        rows = slice(start, start + CHUNK_ROWS)
        chunk = corpus[rows]
        directions = zip(chunk["source_lang"], chunk["target_lang"], strict=True)
        index.direction_ids[rows] = [direction_ids.setdefault(pair, len(direction_ids)) for pair in directions]
        index.synthetic[rows] = chunk.get("synthetic", False)

        # A sentence's other directions are in the same chunk, so this halves the work or better.
        texts = list({*chunk["source"], *chunk["target"]})
        pieces = dict(zip(texts, tokenizer.encode_pieces(texts), strict=True))
        source_pieces, target_pieces = (
            np.array([len(pieces[text]) for text in chunk[side]]) for side in ("source", "target")
        )
        for language, text in set(zip(chunk["target_lang"], chunk["target"], strict=True)):
            index.target_pieces.setdefault(language, set()).update(pieces[text])
        index.drops[rows] = pair_filter(source_pieces, target_pieces)
        index.source_hashes[rows] = [zlib.crc32(text.encode()) for text in chunk["source"]]
        index.target_hashes[rows] = [zlib.crc32(text.encode()) for text in chunk["target"]]
        length_counts += np.bincount(source_pieces[index.drops[rows] == Drop.KEPT], minlength=len(length_counts))
    index.directions = [Direction(*pair) for pair in direction_ids]
    if kept := int(length_counts.sum()):
        index.mean_source_tokens = int(length_counts @ (np.arange(len(length_counts)) + 2)) / kept
        usual, longest = np.searchsorted(length_counts.cumsum(), [0.999 * kept, kept])
        index.longest_source = int(min(longest, 1.5 * usual))
    return index
