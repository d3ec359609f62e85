"""The directed acyclic Transformer (Huang et al. 2022), with a target-language tag as in M-DAT (Huang et al. 2023)."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils import ModelOutput, can_return_tuple

from hf_nat.decoding import GRAPH_SEARCHES, Constraints, Graph, Hypothesis, NatGenerationConfig, Sentence, search_graph
from hf_nat.decoding.forcing import token_scores
from hf_nat.decoding.repeats import DIGITS, real_repeats
from hf_nat.modeling.backbone import Decoder, Encoder, masked_mean
from hf_nat.modeling.dat_config import DatConfig
from hf_nat.modeling.fuzzy_alignment import fuzzy_alignment_losses
from hf_nat.modeling.glancing import Glance
from hf_nat.modeling.layers import Attended, BestWords, positions_of
from hf_nat.modeling.links import LinkHead
from hf_nat.modeling.padding import mask_of, padded
from hf_nat.modeling.pretrained import NatPreTrainedModel, StageRunner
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


class Source(NamedTuple):
    encoded: Attended
    tag: Tensor  # (batch, 1, width), the embedding of the target language's tag


class DatForConditionalGeneration(NatPreTrainedModel):
    """One decoder pass gives a graph with a distribution over words at each vertex. A translation is a path."""

    config_class = DatConfig
    config: DatConfig
    _tied_weights_keys: ClassVar = {"lm_head.weight": "embedding.weight"}
    _no_split_modules: ClassVar = ["DatForConditionalGeneration"]
    _input_embed_layer = "embedding"

    def __init__(self, config: DatConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(config.vocab_size, config.hidden_size)
        self.encoder = Encoder(config)
        config.slots = config.slots or math.ceil(config.upsample_ratio)
        self.decoder = Decoder(config, config.max_graph_length, config.slots)
        self.link_head = LinkHead(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.best_words = BestWords()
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
            vertices = self._decode(self._blank_graph(graph_mask), graph_mask, self._encode(input_ids, mask))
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
        if reversed_input_ids is not None and self.config.encoder_regulariser_weight:
            losses = losses + self.config.encoder_regulariser_weight * self._encoder_gaps(source, reversed_input_ids)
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
        languages = {tag: language for language, tag in self.config.language_tags.items()}
        digits = self.config.real_repeats.get(DIGITS, ()) if options.repeats == "real" else ()
        sentences = []
        for ids, length, own in zip(input_ids.tolist(), mask.sum(1).tolist(), constraints, strict=True):
            source, language = ids[:length], languages.get(ids[0])
            real = real_repeats(options.repeats, self.config.real_repeats, language, source)
            sentences.append(
                Sentence(source, own, real, functools.partial(self.ngram_models.get, language or ""), digits)
            )
        asked = [own.ids for own in constraints]
        best_only = not (any(asked) or options.has_bans or GRAPH_SEARCHES[options.method].many_results)
        graph = self.graph(input_ids, mask, run, None if best_only else asked, options.candidates)
        return search_graph(graph._replace(sentences=sentences), options, count)

    def token_scores(
        self, input_ids: Tensor, mask: Tensor, words: list[list[int]], run: StageRunner
    ) -> list[list[float]]:
        graph = self.graph(input_ids, mask, run, words, self.generation_config.candidates)
        assert graph.constraint_scores is not None
        transitions, emissions = graph.transitions.cpu(), graph.constraint_scores.cpu()
        return [
            token_scores(transitions[row, :size, :size], emissions[row, :size, : len(ids) + 1])
            for row, (size, ids) in enumerate(zip(graph.lengths, words, strict=True))
        ]

    def graph(
        self, input_ids: Tensor, mask: Tensor, run: StageRunner, asked: list[list[int]] | None, top_words: int
    ) -> Graph:
        """With each vertex's best word alone, or its `top_words` and the scores of `asked` ids and the end token.

        There are just these two forms because an engine has to export or capture each one.
        """
        lengths = self._graph_lengths(input_ids, mask, run)
        inputs, constants = [input_ids, mask, mask_of(lengths).to(mask.device)], {}
        if asked is not None:
            if not all(0 <= word < self.config.vocab_size for ids in asked for word in ids):
                raise ValueError(f"The ids of a prefix or a term must be from 0 to {self.config.vocab_size - 1}.")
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
        vertices = self._decode(self._blank_graph(graph_mask), graph_mask, self._encode(input_ids, mask))
        return self.link_head(vertices), *self.best_words(self.lm_head(vertices.states), top_words, asked_ids)

    def length_stage(self, input_ids: Tensor, mask: Tensor) -> tuple[Tensor]:
        """Each target's likeliest length, which leaves room for a word."""
        return (self._length_logits(self._encode(input_ids, mask))[:, 3:].argmax(1) + 3,)

    def _graph_lengths(self, input_ids: Tensor, mask: Tensor, run: StageRunner) -> Tensor:
        lengths = mask.sum(1) if self.length_head is None else run("length_stage", input_ids, mask)[0]
        return self.config.graph_lengths(lengths)

    def _encode(self, input_ids: Tensor, mask: Tensor) -> Source:
        embeddings = self.embedding(input_ids)
        return Source(self.encoder(embeddings, mask), embeddings[:, :1])

    def _blank_graph(self, graph_mask: Tensor) -> Tensor:
        """The decoder's input ids: `[<s>, masks, </s>]`."""
        positions = positions_of(graph_mask)
        ids = torch.where(positions == 0, self.config.bos_token_id, self.config.mask_token_id)
        return ids.masked_fill(positions == graph_mask.sum(1, keepdim=True) - 1, self.config.eos_token_id)

    def _decode(self, ids: Tensor, graph_mask: Tensor, source: Source) -> Attended:
        blank = ids == self.config.mask_token_id
        return self.decoder(self.embedding(ids), blank, graph_mask, source.tag, source.encoded)

    def _length_logits(self, source: Source) -> Tensor:
        assert self.length_head is not None
        states, mask, _ = source.encoded
        return self.length_head(masked_mean(states, mask).to(states.dtype)).float()

    def _path_losses(
        self, source: Source, targets: Tensor, target_lengths: Tensor, progress: float
    ) -> tuple[Tensor, Tensor | None]:
        """Each sentence's loss, and its log-likelihood if the loss is made from that."""
        graph_lengths = self._graph_lengths_given_targets(source, target_lengths)
        graph_mask = mask_of(graph_lengths)
        ids, glance = self._blank_graph(graph_mask), None

        if self.training and (ratio := self.config.glancing_ratio(progress)) > 0:
            device = targets.device
            devices, shared = [] if device.type == "cpu" else [device], self.config.share_glancing_dropout
            with torch.no_grad(), torch.random.fork_rng(devices, shared, device_type=device.type):
                emissions, transitions, predictions = self._score(self._decode(ids, graph_mask, source), targets)
                alignment = dag_best_alignment(emissions, transitions, target_lengths, graph_lengths)
                glance = Glance.choose(alignment, predictions, targets, ratio)
            # Autocast would reuse the weights that it cast in that pass, and they carry no gradient.
            torch.clear_autocast_cache()
            ids = glance.reveal(ids, targets)

        emissions, transitions, _ = self._score(self._decode(ids, graph_mask, source), targets)
        if self.training and self.config.aligns_fuzzily(progress):
            return fuzzy_alignment_losses(emissions, transitions, targets, target_lengths), None
        if glance is not None:
            emissions = glance.force_emit(emissions, self.config.force_emit)
        likelihoods = dag_log_likelihood(emissions, transitions, target_lengths, graph_lengths)
        # Only -inf means that a pair does not fit. A NaN has to reach the caller.
        return -likelihoods.masked_fill(likelihoods == -torch.inf, 0) / target_lengths.clamp(min=1), likelihoods

    def _graph_lengths_given_targets(self, source: Source, target_lengths: Tensor) -> Tensor:
        if self.length_head is None:
            return self.config.graph_lengths(source.encoded.mask.sum(1))
        ratios = torch.empty_like(target_lengths, dtype=torch.float32).uniform_(*self.config.train_upsample_range)
        lengths = self.config.graph_lengths(target_lengths, ratios if self.training else None)
        return lengths.clamp(2, self.config.max_graph_length)

    def _score(self, vertices: Attended, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Emissions (batch, target, vertex), transitions, and each vertex's likeliest word."""
        normalisers, predictions = vocabulary_normaliser(self.lm_head(vertices.states), overwrite_logits=True)
        # Projecting again onto the target's words is cheap. The gradient of a gather would be as large as the logits.
        target_logits = functional.embedding(targets, self.lm_head.weight) @ vertices.states.transpose(1, 2)
        return target_logits - normalisers[:, None], self.link_head(vertices), predictions

    def _encoder_gaps(self, source: Source, reversed_input_ids: Tensor) -> Tensor:
        """The mean squared difference between the mean encoder states of a pair's two sides, tags left out."""
        reversed_mask = reversed_input_ids != self.config.pad_token_id
        rows = reversed_mask[:, 0]
        gaps = torch.zeros_like(rows, dtype=torch.float32)
        if rows.any():
            states, mask, _ = source.encoded
            other = self._encode(reversed_input_ids[rows], reversed_mask[rows]).encoded
            difference = masked_mean(states[rows, 1:], mask[rows, 1:]) - masked_mean(
                other.states[:, 1:], other.mask[:, 1:]
            )
            gaps[rows] = difference.square().mean(1)
        return gaps
