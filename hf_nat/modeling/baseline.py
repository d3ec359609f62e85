"""The autoregressive baselines: stock M2M100 with this package's loss, and the residual variant."""

import functools
from typing import Any

import transformers
from torch import Tensor
from torch.nn import functional
from transformers import M2M100Config
from transformers.modeling_outputs import Seq2SeqLMOutput
from transformers.models.m2m_100.modeling_m2m_100 import M2M100EncoderLayer

from hf_nat.modeling.checkpoint_format import FORMAT_VERSION, CheckpointModel, NeverCopied, check_format_version


class StockConfigLoader(NeverCopied):
    """What a stock baseline's shim offers AutoConfig. Naming M2M100Config there would mark it as remote code."""

    from_pretrained = M2M100Config.from_pretrained


class M2M100ForConditionalGeneration(CheckpointModel, transformers.M2M100ForConditionalGeneration):
    """Adds the loss arguments of this package's models. It has the stock name so that it saves as the stock class."""

    def __init__(self, config: M2M100Config) -> None:
        config.format_version = getattr(config, "format_version", FORMAT_VERSION)
        check_format_version(config.format_version)
        super().__init__(config)

    # `generate` reads the stock signature to learn which arguments to pass.
    @functools.wraps(transformers.M2M100ForConditionalGeneration.forward)
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        labels: Tensor | None = None,
        progress: float = 0.0,
        sentence_weights: Tensor | None = None,
        **kwargs: Any,
    ) -> Seq2SeqLMOutput:
        if labels is None:
            return super().forward(input_ids, attention_mask, **kwargs)
        pad = self.config.pad_token_id
        ids = labels.masked_fill(labels < 0, pad)  # [<s>, pieces, </s>]
        logits = super().forward(input_ids, attention_mask, decoder_input_ids=ids[:, :-1], use_cache=False).logits
        token_losses = functional.cross_entropy(
            logits.flatten(0, 1),
            ids[:, 1:].flatten(),
            ignore_index=pad,
            reduction="none",
            label_smoothing=getattr(self.config, "label_smoothing", 0.1),
        )
        losses = token_losses.view(len(ids), -1).sum(1) / (ids[:, 1:] != pad).sum(1)
        loss = (losses if sentence_weights is None else losses * sentence_weights).mean()
        return Seq2SeqLMOutput(loss=loss, logits=logits)

    def auto_classes(self) -> dict[str, str]:
        return {"AutoConfig": StockConfigLoader.__name__}


class ResidualM2M100Config(NeverCopied, M2M100Config):
    """`residual_free_layer` counts encoder layers from 0. By default it is the middle one."""

    model_type = "residual_m2m_100"

    residual_free_layer: int | None = None


class ResidualFreeLayer(M2M100EncoderLayer):
    """With no residual around its self-attention, a state need no longer stand for the token beneath it."""

    def forward(self, hidden_states: Tensor, attention_mask: Tensor | None, **kwargs: Any) -> Tensor:
        drop = functools.partial(functional.dropout, training=self.training)
        attended = self.self_attn(self.self_attn_layer_norm(hidden_states), attention_mask=attention_mask, **kwargs)[0]
        states = drop(attended, self.dropout)
        inner = drop(self.activation_fn(self.fc1(self.final_layer_norm(states))), self.activation_dropout)
        return states + drop(self.fc2(inner), self.dropout)


class ResidualM2M100ForConditionalGeneration(M2M100ForConditionalGeneration):
    """The baseline of Liu et al. (2021), which translates better in zero-shot directions."""

    config_class = ResidualM2M100Config
    auto_classes = CheckpointModel.auto_classes

    def __init__(self, config: ResidualM2M100Config) -> None:
        index = config.encoder_layers // 2 if config.residual_free_layer is None else config.residual_free_layer
        if not 0 <= index < config.encoder_layers:
            raise ValueError(f"`residual_free_layer` must be from 0 to {config.encoder_layers - 1}, not {index}.")
        super().__init__(config)
        self.model.encoder.layers[index] = ResidualFreeLayer(config)
        self.post_init()
