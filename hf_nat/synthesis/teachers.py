"""Translate with a teacher: one of this package's models, or any Transformers sequence-to-sequence model."""

from typing import Any, Protocol

import langcodes
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig, PreTrainedModel

from hf_nat.inference.batching import token_batches
from hf_nat.inference.engines import EngineName
from hf_nat.inference.sentences import SentenceTranslator, evaluating
from hf_nat.modeling.loading import load_checkpoint, load_config
from hf_nat.modeling.searchers import AUTOREGRESSIVE_METHODS, output_limit
from hf_nat.tokenization.languages import TAG, Direction, base_language, language_in_name, resolve_language

BATCH_TOKENS = 1024


class Teacher(Protocol):
    def check(self, direction: Direction) -> None:
        """Refuse a direction that the teacher cannot be asked for."""

    def translate(self, sources: list[str], direction: Direction) -> list[str]:
        """With "" for a source that is too long, or a translation that was cut."""


def load_teacher(name: str) -> tuple[PreTrainedModel, Any]:
    config = load_config(name)
    if not config.is_encoder_decoder:
        raise ValueError(f"{name} is a {config.model_type} model, and a teacher must be sequence-to-sequence.")
    if _has_tags(tokenizer := AutoTokenizer.from_pretrained(name, trust_remote_code=False)):
        return load_checkpoint(name, config=config)
    return AutoModelForSeq2SeqLM.from_pretrained(name, config=config, use_safetensors=True), tokenizer


def create_teacher(
    model: PreTrainedModel, tokenizer: Any, engine: EngineName, prompt: str | None, **options: Any
) -> Teacher:
    if not _has_tags(tokenizer):
        return StockTeacher(model, tokenizer, prompt, **options)
    if prompt:
        raise ValueError("This teacher is told the language by a tag, and takes no `prompt`.")
    return OwnTeacher(SentenceTranslator(model, tokenizer, engine), **options)


def _has_tags(tokenizer: Any) -> bool:
    """Other models have tags like ours, but not our control tokens before them."""
    first = tokenizer.convert_ids_to_tokens(list(range(5)))
    return first[:4] == ["<s>", "<pad>", "</s>", "<mask>"] and bool(TAG.fullmatch(first[4]))


class OwnTeacher:
    def __init__(self, translator: SentenceTranslator, **options: Any) -> None:
        has_beam = "beam" in getattr(translator.model, "methods", AUTOREGRESSIVE_METHODS)
        self.translator = translator
        self.options: dict[str, Any] = ({"method": "beam"} if has_beam else {}) | options
        translator.translate([], [], **self.options)

    def check(self, direction: Direction) -> None:
        self.translator.tokenizer.resolve_language(direction.source)
        self.translator.target_language(direction.target)

    def translate(self, sources: list[str], direction: Direction) -> list[str]:
        translator, language = self.translator, self.translator.target_language(direction.target)
        found = translator.hypotheses(translator.tokenizer.encode_pieces(sources), language, **self.options)
        return ["" if best.cut else translator.text_of(best.words) for best, *_ in found]


class StockTeacher:
    """Asks for a direction in the model's own way: language tokens, a task prefix, or else the user's prompt."""

    def __init__(self, model: PreTrainedModel, tokenizer: Any, prompt: str | None, **options: Any) -> None:
        if unknown := options.keys() - vars(GenerationConfig()).keys():
            raise ValueError(f"Unknown option `{min(unknown)}` for this teacher's `generate`.")
        self.model, self.tokenizer, self.prompt = model, tokenizer, prompt
        beams = max(model.generation_config.num_beams or 1, AUTOREGRESSIVE_METHODS["beam"])
        self.options = {"num_beams": beams, "do_sample": False, **options, "num_return_sequences": 1}
        self.options["forced_eos_token_id"] = None  # It would hide that a translation was cut.
        self._only_direction: Direction | None = None

    def check(self, direction: Direction) -> None:
        self._request(direction)

    @torch.inference_mode()
    def translate(self, sources: list[str], direction: Direction) -> list[str]:
        tokenizer, (prefix, codes) = self.tokenizer, self._request(direction)
        texts = [prefix + source for source in sources]
        inputs = tokenizer._build_translation_inputs(texts, return_tensors=None, **codes) if codes else tokenizer(texts)
        forced = {name: value for name, value in inputs.items() if name.startswith("forced")}
        longest = min(tokenizer.model_max_length, getattr(self.model.config, "max_position_embeddings", 1024))
        readable = [(place, ids) for place, ids in enumerate(inputs["input_ids"]) if len(ids) <= longest]
        translations, end = [""] * len(sources), tokenizer.eos_token_id
        for members in token_batches([len(ids) for _, ids in readable], BATCH_TOKENS):
            batch = tokenizer.pad({"input_ids": [readable[member][1] for member in members]}, return_tensors="pt")
            limit = min(longest, output_limit(batch["input_ids"].shape[1]))
            options = {**forced, **({} if "max_new_tokens" in self.options else {"max_length": limit}), **self.options}
            with evaluating(self.model):
                outputs = self.model.generate(**batch.to(self.model.device), **options).tolist()
            for member, ids in zip(members, outputs, strict=True):
                if end in ids[1:]:  # Otherwise it was cut.
                    translations[readable[member][0]] = tokenizer.decode(ids, skip_special_tokens=True).strip()
        return translations

    def _request(self, direction: Direction) -> tuple[str, dict[str, str]]:
        """The text to put before a source, and the tokenizer's codes for the two languages if it takes any."""
        tokenizer = self.tokenizer
        if self.prompt is not None:
            source, target = (langcodes.Language.get(code).display_name() for code in direction)
            return self.prompt.replace("{source}", source).replace("{target}", target), {}
        if hasattr(tokenizer, "_build_translation_inputs"):  # M2M100, NLLB and mBART
            known = getattr(tokenizer, "lang_code_to_id", None) or tokenizer.get_added_vocab()
            codes = [code for code in known if language_in_name(code)]
            return "", {
                "src_lang": resolve_language(direction.source, codes),
                "tgt_lang": resolve_language(direction.target, codes),
            }
        if marks := getattr(tokenizer, "supported_language_codes", None):  # Multilingual Marian
            codes = [code for mark in marks if language_in_name(code := mark.strip("<>"))]
            return f">>{resolve_language(direction.target, codes)}<< ", {}
        tasks = getattr(self.model.config, "task_specific_params", None) or {}
        if prefixes := {name: task.get("prefix", "") for name, task in tasks.items() if name.startswith("translation")}:
            if (name := "translation_{}_to_{}".format(*direction)) not in prefixes:
                raise ValueError(
                    f"The teacher has no task for {direction}, only {', '.join(prefixes)}. "
                    "Choose directions that it has, or give a `prompt`."
                )
            return prefixes[name], {}

        stated = [language_in_name(getattr(tokenizer, f"{side}_lang", None) or "") for side in Direction._fields]
        if self._only_direction is None:
            self._only_direction = Direction(*(own or given for own, given in zip(stated, direction, strict=True)))
        if [base_language(code) for code in direction] != [base_language(code) for code in self._only_direction]:
            raise ValueError(
                f"The teacher cannot be told a language, so it gives {self._only_direction} and not {direction}. "
                "Choose its one direction, or give a `prompt`."
            )
        return "", {}
