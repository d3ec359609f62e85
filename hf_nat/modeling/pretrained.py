"""What the non-autoregressive models share as Transformers models: `generate`, its config and the n-gram models."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME, ModelOutput, cached_file, to_py_obj

from hf_nat.decoding import Constraints, Hypothesis, NatGenerationConfig
from hf_nat.decoding.generation_config import SEARCH_OPTIONS
from hf_nat.modeling.checkpoint_format import CheckpointModel
from hf_nat.modeling.config import NatConfig
from hf_nat.modeling.ngram_store import FILE_PREFIX, NgramStore

# Runs the model's method of the given name. Such a stage takes tensors of shape (batch, position, ...), where a mask
# follows the tensors that it covers, and constants by keyword. It never branches on values, so an engine can export it.
# If a sentence has several rows, which are then neighbours, the keyword `owners` gives each row's sentence.
StageRunner = Callable[..., tuple[Tensor, ...]]
# From padded sources, their mask and their constraints to each one's hypotheses, best first.
Searcher = Callable[[Tensor, Tensor, Sequence[Constraints]], list[list[Hypothesis]]]

HUB_OPTIONS = "cache_dir", "force_download", "proxies", "local_files_only", "token", "revision", "subfolder"
_STOCK_OPTIONS = (
    "num_return_sequences",
    "return_dict_in_generate",
    "max_length",
    "max_new_tokens",
    "num_beams",
    "do_sample",
)
_OWN_NAMES = {"temperature": "link_temperature", "top_p": "nucleus", "no_repeat_ngram_size": "no_repeat"}


@dataclasses.dataclass
class NatGenerateOutput(ModelOutput):
    """Each source has `num_return_sequences` rows. If a search finds fewer, its last repeats with a score of -inf.

    Args:
        sequences: (rows, length), `[<s>, pieces, </s>]` and padding.
        sequences_scores: (rows,), what beam search or mask-predict ranked by; otherwise the mean token score.
        token_scores: (rows, length), log P(token | source, earlier tokens); 0 for `<s>` and padding. A row's sum is
            the log-probability of its translation.
    """

    sequences: Tensor | None = None
    sequences_scores: Tensor | None = None
    token_scores: Tensor | None = None


class NatPreTrainedModel(CheckpointModel):
    config: NatConfig
    generation_config: NatGenerationConfig
    generation_config_class = NatGenerationConfig
    methods: ClassVar[tuple[str, ...]]  # The first is the default.
    _supports_sdpa = True
    _own_file_prefixes = (*CheckpointModel._own_file_prefixes, FILE_PREFIX)

    def __init__(self, config: NatConfig) -> None:
        config.check()
        super().__init__(config)
        self.ngram_models = NgramStore()
        self.generation_config.method = self.methods[0]

    def search(
        self,
        input_ids: Tensor,
        mask: Tensor,
        constraints: Sequence[Constraints],
        options: NatGenerationConfig,
        count: int,
        run: StageRunner,
    ) -> list[list[Hypothesis]]:
        raise NotImplementedError

    def token_scores(
        self, input_ids: Tensor, mask: Tensor, words: list[list[int]], run: StageRunner
    ) -> list[list[float]]:
        """log P(token | source, earlier tokens) for each source's given words, and then for the end token."""
        raise NotImplementedError

    def run_stage(self, stage: str, *inputs: Tensor, owners: object = None, **constants: Any) -> tuple[Tensor, ...]:
        """The plain `StageRunner`."""
        return getattr(self, stage)(*inputs, **constants)

    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        *,
        prefix_ids: Sequence[Sequence[int]] | None = None,
        required_ids: Sequence[Sequence[Sequence[int]]] | None = None,
        output_scores: bool | None = None,
        labels: Tensor | None = None,
        synced_gpus: bool | None = None,
        **options: Any,
    ) -> Tensor | NatGenerateOutput:
        """Translate into (batch * num_return_sequences, length) ids: `[<s>, pieces, </s>]` and padding.

        Args:
            prefix_ids: for each source, the pieces that its translation must start with.
            required_ids: for each source, the pieces of each term that it must contain. This selects beam search.
            output_scores, labels, synced_gpus: accepted from code written for other models, and ignored.
            options: those of `searcher`; `generation_config`; `return_dict_in_generate`, for a `NatGenerateOutput`.
        """
        options, mask = unpacked(options), self.source_mask(input_ids, attention_mask)
        as_dict, count = options.pop("return_dict_in_generate", False), options.get("num_return_sequences", 1)
        prefixes, terms = ([()] * len(mask) if ids is None else to_py_obj(ids) for ids in (prefix_ids, required_ids))
        if not len(prefixes) == len(terms) == len(mask):
            raise ValueError(f"`prefix_ids` and `required_ids` need an entry for each of the {len(mask)} sources.")
        search = self.searcher(return_scores=as_dict, needs_beam=required_ids is not None, **options)
        found = search(input_ids, mask, list(map(Constraints, prefixes, terms)))
        if not all(found):
            raise ValueError("The required terms are too long for their sentence's graph.")
        rows = [one for own in found for one in (*own, *[own[-1]._replace(score=-torch.inf)] * (count - len(own)))]

        def table(lists: list[list[Any]], padding: float) -> Tensor:
            return pad_sequence(list(map(torch.tensor, lists)), True, padding).to(input_ids.device)

        start, end, pad = self.config.bos_token_id, self.config.eos_token_id, self.config.pad_token_id
        sequences = table([[start, *row.words, end] for row in rows], pad)
        if not as_dict:
            return sequences
        token_scores = table([[0.0, *(row.token_scores or ())] for row in rows], 0)
        return NatGenerateOutput(sequences, token_scores.new_tensor([row.score for row in rows]), token_scores)

    def searcher(
        self,
        run: StageRunner | None = None,
        num_return_sequences: int = 1,
        return_scores: bool = False,
        needs_beam: bool = False,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        num_beams: int | None = None,
        do_sample: bool | None = None,
        **options: Any,
    ) -> Searcher:
        """Check the options once, and give a search with them.

        Args:
            return_scores: fill in each hypothesis's scores, which takes a second pass of the model.
            needs_beam: make beam search the default method, as do several return sequences.
            max_length, max_new_tokens: cut longer outputs, with a warning. Unless given here, nothing is cut.
            num_beams, do_sample: select beam search, at no less than its tuned width, or sampling. For a CMLM,
                `num_beams` is its `lengths`.
            options: `SEARCH_OPTIONS`. `temperature`, `top_p` and `no_repeat_ngram_size` stand for their like.
        """
        count, runner = num_return_sequences, run or self.run_stage
        config = self.search_config(count, needs_beam, num_beams, do_sample, **options)
        limit = max_length if max_new_tokens is None else max_new_tokens + 1

        def search(input_ids: Tensor, mask: Tensor, constraints: Sequence[Constraints]) -> list[list[Hypothesis]]:
            found = self.search(input_ids, mask, constraints, config, count, runner)
            if limit is not None and any(len(one.words) + 2 > limit for own in found for one in own):
                warnings.warn(f"A translation reached the limit of {limit} tokens and was cut.", stacklevel=2)
                found = [[_cut_to(limit, one) for one in own] for own in found]
            if not return_scores or not any(found):
                return found
            rows = [row for row, own in enumerate(found) for _ in own]
            scores = iter(
                self.token_scores(input_ids[rows], mask[rows], [one.words for own in found for one in own], runner)
            )
            return [[with_scores(one, next(scores)) for one in own] for own in found]

        return search

    def search_config(
        self,
        count: int = 1,
        needs_beam: bool = False,
        num_beams: int | None = None,
        do_sample: bool | None = None,
        **options: Any,
    ) -> NatGenerationConfig:
        """The model's generation config, with the options of `searcher` applied."""
        base = _as_nat(self.generation_config)
        options = {_OWN_NAMES.get(name, name): value for name, value in options.items()}
        method = options.pop("method", None) or ("sample" if do_sample else None)
        if base.method is None:
            base = base.with_options(method=self.methods[0])
        if "beam" not in self.methods:
            if needs_beam:
                raise ValueError("A glossary needs a DAT's beam search, and this model is a CMLM.")
            options = {"lengths": num_beams, **options} if (num_beams or 1) > 1 else options
        elif needs_beam or (num_beams or 1) > 1 or (count > 1 and not base.many_results):
            method, options = method or "beam", {"beam_size": max(base.beam_size, num_beams or 1), **options}
        config = base.with_options(**options, **({"method": method} if method else {}))
        if config.method not in self.methods:
            raise ValueError(f"This model's methods are {', '.join(self.methods)}, not {config.method!r}.")
        if count < 1 or (count > 1 and not config.many_results):
            raise ValueError(
                f"`num_return_sequences` cannot be {count} with {config.method}; beam and sample give several."
            )
        return config

    def source_mask(self, input_ids: Tensor, attention_mask: Tensor | None) -> Tensor:
        """Check a caller's sources, and give their mask as booleans."""
        if input_ids.ndim != 2:
            raise ValueError(f"`input_ids` must have shape (batch, length), not {tuple(input_ids.shape)}.")
        mask = input_ids != self.config.pad_token_id if attention_mask is None else attention_mask.bool()
        if mask.shape[1] < 2 or not mask[:, :2].all():
            raise ValueError("Each source must start with its language tag, end with </s>, and be padded on the right.")
        if mask[:, self.config.max_sentence_length :].any():
            raise ValueError(
                f"A source has {int(mask.sum(1).max())} tokens, and this model's `max_sentence_length` is "
                f"{self.config.max_sentence_length}. Split the text into sentences."
            )
        return mask

    @classmethod
    def can_generate(cls) -> bool:
        return True

    def save_pretrained(self, save_directory: str | PathLike[str], is_main_process: bool = True, **kwargs: Any) -> None:
        self.config.ngram_languages = sorted(self.ngram_models)
        if is_main_process:
            self.ngram_models.save(Path(save_directory))
        super().save_pretrained(save_directory, is_main_process, **kwargs)

    def adjust_generation_fn(
        self,
        generation_config: GenerationConfig | None,
        from_auto_class: bool,
        from_pipeline: str | None,
        path: str | PathLike[str] | None,
        **kwargs: Any,
    ) -> None:
        """The hook through which `from_pretrained` loads what generation needs."""
        hub = {name: kwargs[name] for name in HUB_OPTIONS if name in kwargs}
        if path:
            self.ngram_models = NgramStore(self.config.ngram_languages, path, **hub)
        if generation_config is not None:
            self.generation_config = _as_nat(generation_config)
        elif path and cached_file(path, GENERATION_CONFIG_NAME, _raise_exceptions_for_missing_entries=False, **hub):
            self.generation_config = NatGenerationConfig.from_pretrained(path, **hub)


def unpacked(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with what a `generation_config` among them sets in its place."""
    config = options.get("generation_config")
    given = {name: getattr(config, name, None) for name in (*SEARCH_OPTIONS, *_OWN_NAMES, *_STOCK_OPTIONS)}
    from_config = {name: value for name, value in given.items() if value is not None}
    return from_config | {name: value for name, value in options.items() if name != "generation_config"}


def with_scores(hypothesis: Hypothesis, token_scores: list[float]) -> Hypothesis:
    score = sum(token_scores) / len(token_scores) if hypothesis.score is None else hypothesis.score
    return hypothesis._replace(score=score, token_scores=token_scores)


def _cut_to(limit: int, one: Hypothesis) -> Hypothesis:
    return one._replace(words=one.words[: max(0, limit - 2)], cut=len(one.words) + 2 > limit)


def _as_nat(config: GenerationConfig) -> NatGenerationConfig:
    return config if isinstance(config, NatGenerationConfig) else NatGenerationConfig(**config.to_diff_dict())
