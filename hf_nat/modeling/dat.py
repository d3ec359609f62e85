"""The directed acyclic Transformer (Huang et al. 2022), with a target-language tag as in M-DAT (Huang et al. 2023)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput, can_return_tuple

from hf_nat.decoding import GRAPH_SEARCHES, Constraints, Graph, Hypothesis, NatGenerationConfig, search_graph
from hf_nat.decoding.forcing import token_scores
from hf_nat.modeling.backbone import masked_mean
from hf_nat.modeling.dat_config import DatConfig
from hf_nat.modeling.fuzzy_alignment import fuzzy_alignment_losses
from hf_nat.modeling.glancing import Glance, first_pass
from hf_nat.modeling.layers import Attended
from hf_nat.modeling.links import LinkHead
from hf_nat.modeling.network import NatNetwork, Source
from hf_nat.modeling.padding import mask_of, padded
from hf_nat.modeling.pretrained import StageRunner
from hf_nat.ops import dag_best_alignment, dag_log_likelihood, vocabulary_normaliser


@dataclasses.dataclass
class DatOutput(ModelOutput):
    """With labels, the first two fields. Without, the graph; training never keeps logits, its largest tensor.

    Args:
        loss: the mean over sentences of -log P(target) / target length. A pair that does not fit adds zero.
        log_likelihoods: (batch,), -inf where a pair does not fit. In training mode, given the revealed tokens.
        logits: (batch, vertex, vocabulary).
        transitions: (batch, vertex, vertex), log P(u -> v), and -inf where there is no link.
        graph_lengths: (batch,).
    """

    loss: Tensor | None = None
    log_likelihoods: Tensor | None = None
    logits: Tensor | None = None
    transitions: Tensor | None = None
    graph_lengths: Tensor | None = None


class DatForConditionalGeneration(NatNetwork):
    """One decoder pass gives a graph with a distribution over words at each vertex. A translation is a path."""

    config_class = DatConfig
    config: DatConfig
    methods: ClassVar = tuple(GRAPH_SEARCHES)
    _no_split_modules: ClassVar = ["DatForConditionalGeneration"]

    def __init__(self, config: DatConfig) -> None:
        super().__init__(config, config.max_graph_length, math.ceil(config.upsample_ratio))
        self.link_head = LinkHead(config)
        predicted = config.graph_size == "predicted"
        self.length_head = nn.Linear(config.hidden_size, config.max_sentence_length + 1) if predicted else None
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
    ) -> DatOutput:
        """Build the graph or, given labels, compute the loss, with glancing in training mode.

        Args:
            labels: (batch, target), `[<s>, pieces, </s>]`, padded with -100 or the pad token.
            progress: how far training is, from 0 to 1, for the glancing schedule.
            sentence_weights: (batch,), scales each sentence's loss.
            reversed_input_ids: for the encoder regulariser, each target as a source, tagged with its source's
                language and padded. A row of padding alone is left out.
        """
        mask = self.source_mask(input_ids, attention_mask)
        if labels is None:
            graph_lengths = self._graph_lengths(input_ids, mask, self.run_stage)
            graph_mask = mask_of(graph_lengths)
            vertices = self._decode(self._blank_canvas(graph_mask), graph_mask, self._encode(input_ids, mask))
            logits = self.lm_head(vertices.states)
            return DatOutput(logits=logits, transitions=self.link_head(vertices), graph_lengths=graph_lengths)

        source = self._encode(input_ids, mask)
        targets = labels.masked_fill(labels < 0, self.config.pad_token_id)
        target_lengths = (targets != self.config.pad_token_id).sum(1)
        losses, log_likelihoods = self._path_losses(source, targets, target_lengths, progress)
        if self.length_head is not None:
            classes = target_lengths.clamp(max=self.config.max_sentence_length)
            length_losses = functional.cross_entropy(self._length_logits(source), classes, reduction="none")
            losses = losses + self.config.length_loss_weight * length_losses
        losses = losses + self._regulariser_losses(source, reversed_input_ids)
        loss = (losses if sentence_weights is None else losses * sentence_weights).mean()
        return DatOutput(loss=loss, log_likelihoods=log_likelihoods)

    def search(
        self,
        input_ids: Tensor,
        mask: Tensor,
        constraints: Sequence[Constraints],
        options: NatGenerationConfig,
        count: int,
        run: StageRunner,
    ) -> list[list[Hypothesis]]:
        sentences = self._sentences(input_ids, mask, constraints, options)
        asked = [own.ids for own in constraints]
        best_only = not (any(asked) or options.has_bans or options.many_results)
        graph = self.graph(input_ids, mask, run, None if best_only else asked, options.candidates)
        return search_graph(graph._replace(sentences=sentences), options, count)

    def token_scores(
        self, input_ids: Tensor, mask: Tensor, words: list[list[int]], run: StageRunner
    ) -> list[list[float]]:
        graph = self.graph(input_ids, mask, run, words, self.generation_config.candidates)
        assert graph.constraint_scores is not None
        return token_scores(graph.transitions, graph.constraint_scores, graph.lengths, list(map(len, words)))

    def graph(
        self, input_ids: Tensor, mask: Tensor, run: StageRunner, asked: list[list[int]] | None, top_words: int
    ) -> Graph:
        """With each vertex's best word alone, or its `top_words` and the scores of `asked` ids and the end token.

        There are just these two forms because an engine has to export or capture each one.
        """
        lengths = self._graph_lengths(input_ids, mask, run)
        inputs, constants = [input_ids, mask, mask_of(lengths).to(mask.device)], {}
        if asked is not None:
            self._check_ids(asked)
            asked_ids = padded([[*ids, self.config.eos_token_id] for ids in asked], -1).to(input_ids.device)
            inputs += asked_ids.clamp(min=0), asked_ids >= 0
            constants = {"top_words": min(top_words, self.config.vocab_size)}
        transitions, scores, words, *asked_scores = run("graph_stage", *inputs, **constants)
        return Graph(transitions, scores, words, lengths.tolist(), [], self.config.upsample_ratio, *asked_scores)

    def graph_stage(
        self,
        input_ids: Tensor,
        mask: Tensor,
        graph_mask: Tensor,
        asked_ids: Tensor | None = None,
        asked_mask: Tensor | None = None,
        top_words: int = 1,
    ) -> tuple[Tensor, ...]:
        vertices = self._decode(self._blank_canvas(graph_mask), graph_mask, self._encode(input_ids, mask))
        return self.link_head(vertices), *self.best_words(vertices.states, self.lm_head, top_words, asked_ids)

    def length_stage(self, input_ids: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Each target's likeliest length, which leaves room for a word."""
        return (self._length_logits(self._encode(input_ids, mask))[:, 3:].argmax(1) + 3,)

    def _graph_lengths(self, input_ids: Tensor, mask: Tensor, run: StageRunner) -> Tensor:
        lengths = mask.sum(1) if self.length_head is None else run("length_stage", input_ids, mask)[0]
        return self.config.graph_lengths(lengths)

    def _length_logits(self, source: Source) -> Tensor:
        assert self.length_head is not None
        states, mask, _ = source.memory
        return self.length_head(masked_mean(states, mask).to(states.dtype)).float()

    def _path_losses(
        self, source: Source, targets: Tensor, target_lengths: Tensor, progress: float
    ) -> tuple[Tensor, Tensor | None]:
        """Each sentence's loss, and its log-likelihood if the loss is made from that."""
        graph_lengths = self._graph_lengths_given_targets(source, target_lengths)
        graph_mask = mask_of(graph_lengths)
        ids, glance = self._blank_canvas(graph_mask), None

        if self.training and (ratio := self.config.glancing_ratio(progress)) > 0:
            with first_pass(targets.device, self.config.share_glancing_dropout):
                emissions, transitions, predictions = self._score(self._decode(ids, graph_mask, source), targets)
                alignment = dag_best_alignment(
                    emissions, transitions, target_lengths, graph_lengths, check_lengths=False
                )
                glance = Glance.choose(alignment, predictions, targets, ratio)
            ids = glance.reveal(ids, targets)

        emissions, transitions, _ = self._score(self._decode(ids, graph_mask, source), targets)
        if self.training and self.config.aligns_fuzzily(progress):
            return fuzzy_alignment_losses(emissions, transitions, targets, target_lengths), None
        if glance is not None:
            emissions = glance.force_emit(emissions, self.config.force_emit)
        likelihoods = dag_log_likelihood(emissions, transitions, target_lengths, graph_lengths, check_lengths=False)
        # Only -inf means that a pair does not fit. A NaN has to reach the caller.
        return -likelihoods.masked_fill(likelihoods == -torch.inf, 0) / target_lengths.clamp(min=1), likelihoods

    def _graph_lengths_given_targets(self, source: Source, target_lengths: Tensor) -> Tensor:
        if self.length_head is None:
            return self.config.graph_lengths(source.memory.mask.sum(1))
        ratios = torch.empty_like(target_lengths, dtype=torch.float32).uniform_(*self.config.train_upsample_range)
        lengths = self.config.graph_lengths(target_lengths, ratios if self.training else None)
        return lengths.clamp(2, self.config.max_graph_length)

    def _score(self, vertices: Attended, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Emissions (batch, target, vertex), transitions, and each vertex's likeliest word."""
        normalisers, predictions = vocabulary_normaliser(self.lm_head(vertices.states), overwrite_logits=True)
        # Projecting again onto the target's words is cheap. The gradient of a gather would be as large as the logits.
        target_logits = functional.embedding(targets, self.lm_head.weight) @ vertices.states.transpose(1, 2)
        return target_logits - normalisers[:, None], self.link_head(vertices), predictions
