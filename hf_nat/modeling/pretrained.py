"""What the non-autoregressive models share as Transformers models: `generate` and its config."""

import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig
from transformers.utils import GENERATION_CONFIG_NAME, cached_file

from hf_nat.decoding import NatGenerationConfig
from hf_nat.modeling.checkpoint_format import CheckpointModel
from hf_nat.modeling.config import NatConfig

# Runs the model's method of the given name. Such a stage takes only masks and ids of shape (batch, position), each
# tensor of ids followed by its mask, and returns tensors. It never branches on values, so an engine can export it.
StageRunner = Callable[..., tuple[Tensor, ...]]

_HUB_OPTIONS = "cache_dir", "force_download", "proxies", "local_files_only", "token", "revision", "subfolder"


class NatPreTrainedModel(CheckpointModel):
    config: NatConfig
    generation_config: NatGenerationConfig
    generation_config_class = NatGenerationConfig
    _supports_sdpa = True

    def search(
        self, input_ids: Tensor, mask: Tensor, options: NatGenerationConfig, run: StageRunner
    ) -> list[list[int]]:
        """The ids of each source's translation, with no start or end token."""
        raise NotImplementedError

    def run_stage(self, stage: str, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The plain `StageRunner`."""
        return getattr(self, stage)(*inputs)

    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        *,
        labels: Tensor | None = None,
        synced_gpus: bool | None = None,
        **options: Any,
    ) -> Tensor:
        """Translate into (batch, length) ids: `[<s>, pieces, </s>]` and padding.

        Args:
            labels, synced_gpus: passed by Seq2SeqTrainer, and ignored.
            options: see `searcher`.
        """
        sentences = self.searcher(**options)(input_ids, self.source_mask(input_ids, attention_mask))
        rows = [torch.tensor([self.config.bos_token_id, *ids, self.config.eos_token_id]) for ids in sentences]
        return pad_sequence(rows, batch_first=True, padding_value=self.config.pad_token_id).to(input_ids.device)

    def searcher(
        self,
        run: StageRunner | None = None,
        generation_config: GenerationConfig | None = None,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        num_beams: int | None = None,
        **options: Any,
    ) -> Callable[[Tensor, Tensor], list[list[int]]]:
        """Check the options once, and give `search` with them.

        Args:
            max_length, max_new_tokens: cut longer outputs, with a warning. Unless given here, nothing is cut.
            num_beams: accepted from code written for autoregressive models.
            options: fields of `NatGenerationConfig`.
        """
        config = _as_nat(generation_config or self.generation_config).with_options(**options)
        if num_beams not in (None, 1):
            warnings.warn("`num_beams` has no effect on this model: `method` chooses its search.", stacklevel=2)
        limit = max_length if max_new_tokens is None else max_new_tokens + 1

        def search(input_ids: Tensor, mask: Tensor) -> list[list[int]]:
            sentences = self.search(input_ids, mask, config, run or self.run_stage)
            if limit is None or all(len(ids) + 2 <= limit for ids in sentences):
                return sentences
            warnings.warn(f"A translation reached the limit of {limit} tokens and was cut.", stacklevel=2)
            return [ids[: max(0, limit - 2)] for ids in sentences]

        return search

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

    def adjust_generation_fn(
        self,
        generation_config: GenerationConfig | None,
        from_auto_class: bool,
        from_pipeline: str | None,
        path: str | PathLike[str] | None,
        **kwargs: Any,
    ) -> None:
        """The hook through which `from_pretrained` loads the generation config."""
        hub = {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}
        if generation_config is not None:
            self.generation_config = _as_nat(generation_config)
        elif path and cached_file(path, GENERATION_CONFIG_NAME, _raise_exceptions_for_missing_entries=False, **hub):
            self.generation_config = NatGenerationConfig.from_pretrained(path, **hub)


def _as_nat(config: GenerationConfig) -> NatGenerationConfig:
    return config if isinstance(config, NatGenerationConfig) else NatGenerationConfig(**config.to_diff_dict())
