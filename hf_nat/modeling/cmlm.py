"""The conditional masked language model (Ghazvininejad et al. 2019), with SMART and GLAT training."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput, can_return_tuple

from hf_nat.decoding import Constraints, Hypothesis, NatGenerationConfig
from hf_nat.decoding.mask_predict import Candidate, Predictor, mask_predict
from hf_nat.modeling.backbone import Memory
from hf_nat.modeling.cmlm_config import CmlmConfig
from hf_nat.modeling.glancing import first_pass, random_positions
from hf_nat.modeling.layers import KeysAndValues, positions_of
from hf_nat.modeling.network import NatNetwork, Source
from hf_nat.modeling.padding import mask_of, padded, rows_of
from hf_nat.modeling.pretrained import StageRunner
from hf_nat.ops import vocabulary_normaliser

SHORTEST = 3  # <s>, a word and </s>
SCORED_POSITIONS = 4096  # in one batch of `token_scores`


@dataclasses.dataclass
class CmlmOutput(ModelOutput):
    """With labels, the loss. Without, one pass's predictions.

    Args:
        loss: the objective's cross-entropy for each token that it scores, with that of the length.
        logits: (batch, position, vocabulary).
        length_scores: (batch, max_sentence_length + 1), log P(length), where a length counts `<s>` and `</s>`.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    length_scores: Tensor | None = None


class CmlmForConditionalGeneration(NatNetwork):
    """Predicts a length, and then all the words at once, over a few passes that each mask the least likely again."""

    config_class = CmlmConfig
    config: CmlmConfig
    methods: ClassVar = ("mask_predict",)
    _no_split_modules: ClassVar = ["CmlmForConditionalGeneration"]

    def __init__(self, config: CmlmConfig) -> None:
        super().__init__(config, config.max_sentence_length, default_slots=1)
        classes = config.max_sentence_length * (2 if config.length_classes == "difference" else 1) + 1
        self.length_head = nn.Linear(config.hidden_size, classes)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        progress: float = 0.0,
        sentence_weights: Tensor | None = None,
        reversed_input_ids: Tensor | None = None,
        canvas_ids: Tensor | None = None,
    ) -> CmlmOutput:
        """Run one pass or, given labels, compute the loss. The other arguments are those of a DAT.

        Out of training mode the loss is that of a wholly masked target, so that it depends on no random draw.

        Args:
            canvas_ids: `[<s>, pieces and masks, </s>]` and padding. By default, masks at the likeliest length.
        """
        source, pad = self._encode(input_ids, self.source_mask(input_ids, attention_mask)), self.config.pad_token_id
        length_scores = self._length_scores(source)
        if labels is None:
            mask = mask_of(length_scores.argmax(1)) if canvas_ids is None else canvas_ids != pad
            states = self._decode(self._blank_canvas(mask) if canvas_ids is None else canvas_ids, mask, source).states
            return CmlmOutput(logits=self.lm_head(states), length_scores=length_scores)

        targets, longest = labels.masked_fill(labels < 0, pad), self.config.max_sentence_length
        if targets.shape[1] > longest and (targets[:, longest:] != pad).any():
            raise ValueError(f"A target has more tokens than this model's `max_sentence_length`, {longest}.")
        weights = torch.ones_like(length_scores[:, 0]) if sentence_weights is None else sentence_weights
        word_losses, tokens = self._word_losses(source, targets, progress)
        length_losses = -length_scores.gather(1, (targets != pad).sum(1, keepdim=True).clamp(min=SHORTEST))[:, 0]
        length_weight = self.config.length_loss_weight if self.config.objective == "glat" else len(targets) / tokens
        losses = word_losses + length_weight * length_losses + self._regulariser_losses(source, reversed_input_ids)
        return CmlmOutput(loss=(losses * weights).mean())

    def search(
        self,
        input_ids: Tensor,
        mask: Tensor,
        constraints: Sequence[Constraints],
        options: NatGenerationConfig,
        count: int,
        run: StageRunner,
    ) -> list[list[Hypothesis]]:
        found = self.candidates(input_ids, mask, constraints, options, count, run)
        return [[candidate.hypothesis for candidate in own] for own in found]

    def candidates(
        self,
        input_ids: Tensor,
        mask: Tensor,
        constraints: Sequence[Constraints],
        options: NatGenerationConfig,
        count: int,
        run: StageRunner,
        keep_passes: bool = False,
    ) -> list[list[Candidate]]:
        self._check_ids([own.ids for own in constraints])
        length_scores, memory = run("source_stage", input_ids, mask)

        def predict(owners: np.ndarray, canvases: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            canvas = (torch.from_numpy(canvases), mask_of(torch.from_numpy(lengths)))
            source = (rows_of(part, owners) for part in (input_ids, memory, mask))
            inputs = (part.to(input_ids.device) for part in (*canvas, *source))
            scores, words = run("pass_stage", *inputs, owners=owners)
            return scores[..., 0].float().numpy(force=True), words[..., 0].numpy(force=True)

        objective = self.config.objective
        predictor = Predictor(length_scores.numpy(force=True), predict, objective == "smart", objective == "glat")
        sentences = self._sentences(input_ids, mask, constraints, options)
        return mask_predict(predictor, sentences, options, count, keep_passes)

    def token_scores(
        self, input_ids: Tensor, mask: Tensor, words: list[list[int]], run: StageRunner
    ) -> list[list[float]]:
        """Each word is predicted with those after it masked. The end token's score is that of the length."""
        source, config, device = self._encode(input_ids, mask), self.config, input_ids.device
        targets = padded([[config.bos_token_id, *ids, config.eos_token_id] for ids in words], -1).to(device)
        target_mask, scores = targets >= 0, torch.zeros_like(targets, dtype=torch.float32)
        inner = _inner(target_mask)
        for chunk in inner.nonzero().split(max(1, SCORED_POSITIONS // targets.shape[1])) if inner.any() else ():
            rows, places = chunk.T
            hidden = inner[rows] & (positions_of(target_mask[rows]) >= places[:, None])
            canvases = targets[rows].clamp(min=0).masked_fill(hidden, config.mask_token_id)
            states = self._decode(canvases, target_mask[rows], Source(source.memory.rows(rows), source.tag[rows]))
            predictions = self.lm_head(states.states[torch.arange(len(rows)), places]).float().log_softmax(-1)
            scores[rows, places] = predictions.gather(1, targets[rows, places, None])[:, 0]
        ends = self._length_scores(source).gather(1, target_mask.sum(1, keepdim=True))[:, 0].tolist()
        return [[*row[1 : len(ids) + 1], end] for row, ids, end in zip(scores.tolist(), words, ends, strict=True)]

    def source_stage(self, input_ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The lengths' scores, and all that the passes need of the source, side by side in one tensor."""
        source = self._encode(input_ids, mask)
        projections = (part for layer in source.memory.layers for part in (layer.keys, layer.values))
        return self._length_scores(source), torch.cat([source.memory.states, *projections], -1)

    def pass_stage(
        self, canvases: Tensor, canvas_mask: Tensor, input_ids: Tensor, packed: Tensor, mask: Tensor
    ) -> tuple[Tensor, ...]:
        width = self.config.hidden_size
        states, *parts = (packed[..., start : start + width] for start in range(0, packed.shape[-1], width))
        layers = [KeysAndValues(*pair, mask) for pair in zip(parts[::2], parts[1::2], strict=True)]
        source = Source(Memory(states, mask, layers), self.embedding(input_ids[:, :1]))
        return self.best_words(self._decode(canvases, canvas_mask, source).states, self.lm_head, 1, None)

    def _length_scores(self, source: Source) -> Tensor:
        """From the state of the tag, which no padding changes."""
        logits, longest = self.length_head(source.memory.states[:, 0]).float(), self.config.max_sentence_length
        lengths = torch.arange(longest + 1, device=logits.device)
        if self.config.length_classes == "difference":
            logits = logits.gather(1, lengths - source.memory.mask.sum(1, keepdim=True) + longest)
        return logits.where(lengths >= SHORTEST, -torch.inf).log_softmax(-1)

    def _word_losses(self, source: Source, targets: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """Losses for each sentence whose mean is the mean over the scored tokens, and the number of those."""
        config, mask = self.config, targets != self.config.pad_token_id
        inner = scored = _inner(mask)
        words = inner.sum(1, keepdim=True)

        def run(ids: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
            states = self._decode(ids.masked_fill(hidden, config.mask_token_id), mask, source).states
            losses, predictions = self._cross_entropy(states, targets)
            return losses, predictions.where(inner, targets)

        def hide(ratio: float | None = None) -> Tensor:
            drawn = (torch.rand(words.shape, device=words.device) * words).long() + 1
            return random_positions(inner, drawn if ratio is None else (ratio * words + 0.5).long())

        if not self.training:
            losses, _ = run(targets, inner)
        elif config.objective == "masked":
            losses, _ = run(targets, scored := hide(config.gold_mask_ratio))
        elif config.objective == "glat":
            with first_pass(targets.device, config.share_glancing_dropout):
                wrong = (run(targets, inner)[1] != targets).sum(1, keepdim=True)
                scored = inner & ~random_positions(inner, (config.glancing_ratio(progress) * wrong).long())
            losses, _ = run(targets, scored)
        else:
            ids, hidden, trained = targets, hide(config.gold_mask_ratio), []
            for _ in range(config.smart_passes - 1):
                if config.loss_every_pass:
                    losses, ids = run(ids, hidden)
                    trained.append(losses)
                else:
                    with first_pass(targets.device, without_dropout=self.decoder):
                        _, ids = run(ids, hidden)
                hidden = hide()
            losses = torch.stack([*trained, run(ids, hidden)[0]]).mean(0)
        tokens = scored.sum().clamp(min=1)
        return losses.where(scored, 0).sum(1) * len(targets) / tokens, tokens

    def _cross_entropy(self, states: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """At each position, with label smoothing, and the likeliest word there. No table of probabilities is made."""
        normalisers, predictions = vocabulary_normaliser(self.lm_head(states), overwrite_logits=True)
        table, smoothing = self.lm_head.weight, self.config.label_smoothing
        smoothed = functional.embedding(targets, table).float().lerp(table.float().mean(0), smoothing)
        return normalisers - (states * smoothed).sum(-1), predictions


def _inner(mask: Tensor) -> Tensor:
    """The positions between `<s>` and `</s>`."""
    positions = positions_of(mask)
    return (positions > 0) & (positions < mask.sum(1, keepdim=True) - 1)
