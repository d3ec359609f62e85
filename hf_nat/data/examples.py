"""Pairs as ids, and batches of them as a model's arguments."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_nat.data.filtering import PairFilter
from hf_nat.modeling.padding import padded
from hf_nat.tokenization import NatTokenizer

Columns = dict[str, list[Any]]  # Rows of a corpus, as `datasets` gives a batch of them.


class Example(NamedTuple):
    source: list[int]  # pieces alone
    target: list[int]
    source_lang: str
    target_lang: str
    synthetic: bool


def encode_rows(rows: Columns, tokenizer: NatTokenizer, pair_filter: PairFilter) -> list[Example]:
    """The rows that pass the filter."""
    sources, targets = tokenizer.encode_pieces(rows["source"]), tokenizer.encode_pieces(rows["target"])
    synthetic = rows.get("synthetic", [False] * len(sources))
    fields = zip(sources, targets, rows["source_lang"], rows["target_lang"], synthetic, strict=True)
    return [Example(*values) for values in itertools.compress(fields, pair_filter.keeps(sources, targets))]


def decode_examples(examples: Sequence[Example], tokenizer: NatTokenizer) -> Columns:
    return {
        "source": [tokenizer.decode_pieces(example.source) for example in examples],
        "target": [tokenizer.decode_pieces(example.target) for example in examples],
        "source_lang": [example.source_lang for example in examples],
        "target_lang": [example.target_lang for example in examples],
        "synthetic": [example.synthetic for example in examples],
    }


def collate(
    examples: Sequence[Example], tokenizer: NatTokenizer, synthetic_weight: float, with_reversed: bool
) -> dict[str, Tensor]:
    tags, start, end, pad = tokenizer.tag_ids, tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id
    input_ids = padded([[tags[example.target_lang], *example.source, end] for example in examples], pad)
    batch = {
        "input_ids": input_ids,
        "attention_mask": (input_ids != pad).long(),
        "labels": padded([[start, *example.target, end] for example in examples], -100),
        "sentence_weights": torch.tensor([synthetic_weight if example.synthetic else 1.0 for example in examples]),
    }
    if with_reversed:
        rows = [
            [pad] if example.synthetic else [tags[example.source_lang], *example.target, end] for example in examples
        ]
        batch["reversed_input_ids"] = padded(rows, pad)
    return batch
