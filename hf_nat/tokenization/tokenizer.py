"""Text to ids and back, in the one format that every model here shares."""

import functools
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer
from transformers import BatchEncoding, TokenizersBackend
from transformers.tokenization_utils_base import TruncationStrategy
from transformers.utils import PaddingStrategy

from hf_nat.tokenization.languages import TAG, resolve_language

CONTROL_TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
SPACE_MARK = "▁"
_UNSUPPORTED_OPTIONS = (
    "text_pair",
    "stride",
    "is_split_into_words",
    "return_token_type_ids",
    "return_overflowing_tokens",
    "return_offsets_mapping",
)


class NeverCopied:
    """Transformers copies the source of a class that it loaded as remote code into every checkpoint that it saves."""

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: a checkpoint imports this package instead."""


class NatTokenizer(NeverCopied, TokenizersBackend):
    """BPE with byte fallback. A source is `[target language's tag, pieces, </s>]`; a target is `[<s>, pieces, </s>]`.

    Threads may share one, since no call changes its state: tags, truncation and padding are applied in Python.

    Args:
        tgt_lang: the language to translate into when a call names none.
        src_lang: accepted for the sake of code written for other multilingual tokenizers. Models are never told it.
    """

    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012 (the base class declares it)

    def __init__(self, *args: Any, src_lang: str | None = None, tgt_lang: str | None = None, **kwargs: Any) -> None:
        if kwargs.get("tokenizer_object") is None and not kwargs.get("tokenizer_file"):
            raise ValueError(f"There is no tokenizer.json in {kwargs.get('name_or_path', 'the arguments')}.")
        # No text is unknown, but CTranslate2's converter needs some token under that name.
        kwargs = {**CONTROL_TOKENS, "unk_token": CONTROL_TOKENS["mask_token"], **kwargs, "split_special_tokens": True}
        super().__init__(*args, src_lang=src_lang, tgt_lang=tgt_lang, **kwargs)
        self.src_lang, self.tgt_lang = src_lang, tgt_lang
        self.backend_tokenizer.no_padding()
        self.backend_tokenizer.no_truncation()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.backend_tokenizer.encode_special_tokens = True  # The backend's pickle leaves this out.

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        """Load tokenizer.json whole. For a class with its own `__init__`, the default keeps only the vocabulary."""
        return kwargs

    @classmethod
    def adopt(cls, tokenizer: Any) -> "NatTokenizer":
        """View a plain Transformers tokenizer over one of our vocabularies as a NatTokenizer."""
        if isinstance(tokenizer, cls):
            return tokenizer
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if not isinstance(backend, Tokenizer) or not (adopted := cls(tokenizer_object=backend)).languages:
            raise ValueError(
                f"hf_nat needs a tokenizer with language tags such as <2de>; this {type(tokenizer).__name__} has none."
            )
        return adopted

    @functools.cached_property
    def tag_ids(self) -> dict[str, int]:
        """The id of each language's tag."""
        added = sorted(self.backend_tokenizer.get_added_tokens_decoder().items())
        return {tag[1]: token_id for token_id, token in added if (tag := TAG.fullmatch(token.content))}

    @property
    def languages(self) -> list[str]:
        return list(self.tag_ids)

    def resolve_language(self, code: str | None) -> str:
        """The code that this vocabulary uses for `code`, or for the default target language."""
        code = self.tgt_lang if code is None else code
        if code is None:
            raise ValueError(f"Name the language to translate into (`tgt_lang`): {', '.join(self.languages)}.")
        return resolve_language(code, self.languages)

    def encode_pieces(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text alone, with no tag or end token."""
        backend, plain = self.backend_tokenizer, [text.replace(SPACE_MARK, "\0") for text in texts]
        try:
            # For one text, waking the backend's threads costs more than encoding it.
            encodings = [backend.encode(plain[0])] if len(plain) == 1 else backend.encode_batch_fast(plain)
        except TypeError:
            "".join(texts).encode()  # Names a lone surrogate, which the backend reports as a wrong type.
            raise
        return [
            self._restore_space_marks(text, encoding.ids) if SPACE_MARK in text else encoding.ids
            for text, encoding in zip(texts, encodings, strict=True)
        ]

    def decode_pieces(self, ids: Sequence[int]) -> str:
        """The text alone, with no tag or control token."""
        return self.backend_tokenizer.decode(ids, skip_special_tokens=True)

    def _restore_space_marks(self, text: str, ids: list[int]) -> list[int]:
        """Spell each literal space mark in bytes, where it went in as NUL: its own piece decodes to a space."""
        originals = (character for character in text if character in ("\0", SPACE_MARK))
        nul = self.convert_tokens_to_ids("<0x00>")
        spellings = ([nul + byte for byte in next(originals).encode()] if piece == nul else [piece] for piece in ids)
        return [piece for spelling in spellings for piece in spelling]

    def __call__(
        self,
        text: str | Sequence[str] | None = None,
        *args: Any,
        text_target: str | Sequence[str] | None = None,
        max_target_length: int | None = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        """Encode sources, targets or both. `tgt_lang` is one code, or one for each source."""
        if text_target is None:
            return super().__call__(text, *args, **kwargs)
        target_options = {**kwargs, "max_length": max_target_length or kwargs.get("max_length"), "as_target": True}
        targets = super().__call__(text_target, *args, **target_options)
        if text is None:
            return targets
        sources = super().__call__(text, *args, **kwargs)
        sources["labels"] = targets["input_ids"]
        return sources

    def _encode_plus(
        self,
        text: str | Sequence[str],
        *,
        tgt_lang: str | Sequence[str] | None = None,
        src_lang: str | None = None,
        as_target: bool = False,
        add_special_tokens: bool = True,
        padding_strategy: PaddingStrategy = PaddingStrategy.DO_NOT_PAD,
        truncation_strategy: TruncationStrategy = TruncationStrategy.DO_NOT_TRUNCATE,
        max_length: int | None = None,
        return_tensors: str | None = None,
        return_special_tokens_mask: bool = False,
        return_length: bool = False,
        split_special_tokens: bool = True,
        **padding_options: Any,
    ) -> BatchEncoding:
        if unsupported := [name for name in _UNSUPPORTED_OPTIONS if padding_options.pop(name, None)]:
            raise ValueError(f"NatTokenizer does not support `{unsupported[0]}`.")
        if not split_special_tokens:
            raise ValueError("NatTokenizer always reads a tag or control token inside a text as text.")
        if unknown := padding_options.keys() - {
            "pad_to_multiple_of",
            "padding_side",
            "return_attention_mask",
            "verbose",
        }:
            raise TypeError(f"NatTokenizer got an unknown option `{unknown.pop()}`.")
        texts = [text] if isinstance(text, str) else list(text)
        if not all(isinstance(item, str) for item in texts):
            raise TypeError("NatTokenizer encodes a string or a list of strings.")

        rows = self.encode_pieces(texts)
        if truncation_strategy != TruncationStrategy.DO_NOT_TRUNCATE and max_length is not None:
            keep = max(0, max_length - 2 * add_special_tokens)
            rows = [row[:keep] if self.truncation_side == "right" else row[max(0, len(row) - keep) :] for row in rows]
        if add_special_tokens:
            starts = [self.bos_token_id] * len(rows) if as_target else self._tags(tgt_lang, len(rows))
            end = self.eos_token_id
            rows = [[start, *row, end] for start, row in zip(starts, rows, strict=True)]

        fields: dict[str, list[Any]] = {"input_ids": rows}
        if return_special_tokens_mask:
            special = {*self.all_special_ids, *self.tag_ids.values()}
            fields["special_tokens_mask"] = [[int(token in special) for token in row] for row in rows]
        if return_length:
            fields["length"] = [len(row) for row in rows]
        batch = self.pad(fields, padding_strategy, max_length, return_tensors=return_tensors, **padding_options)
        if isinstance(text, str) and return_tensors is None:
            return BatchEncoding({name: values[0] for name, values in batch.items()})
        return BatchEncoding(dict(batch))

    def _tags(self, tgt_lang: str | Sequence[str] | None, count: int) -> list[int]:
        if tgt_lang is None or isinstance(tgt_lang, str):
            return [self.tag_ids[self.resolve_language(tgt_lang)]] * count
        if len(tgt_lang) != count:
            raise ValueError(f"`tgt_lang` has {len(tgt_lang)} codes for {count} texts.")
        return [self.tag_ids[self.resolve_language(code)] for code in tgt_lang]

    def _decode(self, token_ids: Any, *args: Any, **kwargs: Any) -> str:
        if isinstance(token_ids, list):  # Seq2SeqTrainer pads labels and predictions with -100.
            token_ids = [token for token in token_ids if token != -100]
        return super()._decode(token_ids, *args, **kwargs)

    def tokenize(self, text: str, pair: None = None, add_special_tokens: bool = False, **kwargs: Any) -> list[str]:
        return self.convert_ids_to_tokens(self(text, pair, add_special_tokens=add_special_tokens, **kwargs).input_ids)

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        return 2
