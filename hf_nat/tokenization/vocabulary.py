"""Train a BPE vocabulary, and add languages to one.

Ids: the four control tokens, the language tags, spare tags, the 256 bytes, then pieces of text.
"""

import json
from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from hf_nat.tokenization.languages import language_tag
from hf_nat.tokenization.tokenizer import CONTROL_TOKENS, SPACE_MARK, NatTokenizer

SPARE_TAGS = [f"<spare{index}>" for index in range(3)]
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]


def train_tokenizer(
    texts: Iterable[str],
    languages: Sequence[str],
    vocab_size: int = 8000,
    *,
    max_characters: int | None = None,
    min_frequency: int = 2,
) -> NatTokenizer:
    """Learn one vocabulary for all languages. A small corpus may fill fewer than `vocab_size` pieces.

    Args:
        max_characters: how many characters get a piece; rarer ones are spelt in bytes. By default, half of the room.
        min_frequency: how often two pieces must occur together to be merged.
    """
    special = [*CONTROL_TOKENS.values(), *map(language_tag, languages), *SPARE_TAGS]
    room = vocab_size - len(special) - len(BYTE_PIECES)
    if room < 2:
        raise ValueError(f"`vocab_size` is {vocab_size}, but tags and bytes alone take {vocab_size - room} pieces.")

    backend = Tokenizer(models.BPE(byte_fallback=True))
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Metaspace(SPACE_MARK, prepend_scheme="always"),
            pre_tokenizers.Punctuation(),  # Also keeps a typed "<2de>" or "<0x41>" from being merged into one piece.
            pre_tokenizers.Digits(individual_digits=True),
        ]
    )
    backend.decoder = decoders.Sequence(
        [decoders.Replace(SPACE_MARK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=min_frequency,
        special_tokens=special + BYTE_PIECES,
        initial_alphabet=[SPACE_MARK],
        limit_alphabet=min(max_characters or room // 2, room),
        show_progress=False,
    )
    # NUL has to stay a byte: NatTokenizer spells a literal space mark with its help.
    backend.train_from_iterator((text.replace("\0", " ") for text in texts), trainer)

    # Bytes were special only to reserve their ids. Left so, decoding would skip them.
    state = json.loads(backend.to_str())
    state["added_tokens"] = [token for token in state["added_tokens"] if token["content"] in special]
    return NatTokenizer(tokenizer_object=Tokenizer.from_str(json.dumps(state)))


def add_languages(tokenizer: NatTokenizer, languages: Iterable[str]) -> NatTokenizer:
    """A copy with a tag for each new language: a spare one while they last, then a new id at the end."""
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    vocabulary = state["model"]["vocab"]
    spares = [token for token in state["added_tokens"] if token["content"] in SPARE_TAGS]
    tags = [language_tag(language) for language in languages if language not in tokenizer.languages]
    for spare, tag in zip(spares, tags, strict=False):
        vocabulary[tag] = vocabulary.pop(spare["content"])
        spare["content"] = tag
    backend = Tokenizer.from_str(json.dumps(state))
    backend.add_special_tokens(tags[len(spares) :])
    return NatTokenizer(tokenizer_object=backend, model_max_length=tokenizer.model_max_length)
