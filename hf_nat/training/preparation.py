"""From a recipe to what the loop needs: a vocabulary, a model, and data to train and validate on."""

import dataclasses
import functools
import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.compute
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from datasets import Dataset
from transformers import PreTrainedConfig, PreTrainedModel

from hf_nat.data.augmentation import augment
from hf_nat.data.corpus import CHUNK_ROWS, read_corpus
from hf_nat.data.filtering import Drop, PairFilter, describe_drops
from hf_nat.data.index import CorpusIndex, index_corpus
from hf_nat.data.validation import ValidationSet, hold_out, validation_set
from hf_nat.inference.routes import trained_directions
from hf_nat.modeling.architectures import ARCHITECTURES, architecture_of, converted, default_config, with_settings
from hf_nat.modeling.config import RECORDED
from hf_nat.modeling.loading import load_checkpoint, load_config
from hf_nat.modeling.pretrained import NatPreTrainedModel
from hf_nat.modeling.searchers import length_limit
from hf_nat.modeling.shortlists import add_target_pieces, shortlists_of
from hf_nat.tokenization import NatTokenizer, train_tokenizer
from hf_nat.tokenization.vocabulary import add_languages
from hf_nat.training.recipe import Recipe

logger = logging.getLogger(__name__)

SHORTEST_SPLIT = 32  # Pieces. Cutting a shorter sentence does more harm than its length.


@dataclasses.dataclass
class Prepared:
    model: PreTrainedModel
    tokenizer: NatTokenizer
    corpus: Dataset
    index: CorpusIndex
    pair_filter: PairFilter
    validation: ValidationSet

    def digest(self) -> str:
        """Differs if training or validation would see other data."""
        return hashlib.sha256(repr((self.index.digest(), self.validation)).encode()).hexdigest()


def prepare(recipe: Recipe, accelerator: Accelerator, checkpoint: Path | None) -> Prepared:
    """Given a checkpoint to resume from, take the model and the vocabulary from it."""
    config = load_config(checkpoint) if checkpoint else _config(recipe)  # First, since reading the data can be slow.
    with accelerator.local_main_process_first():  # The others then find it in the cache.
        real = read_corpus(recipe.data, recipe.languages or None, recipe.directions or None, encoding=recipe.encoding)
        given = recipe.validation_data and read_corpus(
            recipe.validation_data, recipe.languages or None, split="validation", encoding=recipe.encoding
        )
    languages = sorted(
        {
            code
            for side in ("source_lang", "target_lang")
            for code in pyarrow.compute.unique(real.data[side]).to_pylist()
        }
    )

    torch.manual_seed(recipe.seed)
    if checkpoint:
        model, tokenizer = load_checkpoint(checkpoint)
    elif recipe.init_from:
        model, tokenizer = load_checkpoint(recipe.init_from, config=config, dtype=torch.float32)
        if isinstance(model, NatPreTrainedModel) and not shortlists_of(model):
            model.config.target_pieces = {}
        model, tokenizer = _extended(model, tokenizer, languages)
    else:
        own = _tokenizer(recipe, real, languages) if accelerator.is_main_process else None
        (tokenizer,) = broadcast_object_list([own])
        # A config taken from a checkpoint says what that model learnt, and this one is new.
        config = type(config).from_dict(
            {name: value for name, value in config.to_dict().items() if name not in RECORDED}
        )
        config.vocab_size = len(tokenizer)
        model = ARCHITECTURES[architecture_of(config.model_type)](config)
    tokenizer.model_max_length = length_limit(model.config)
    if not isinstance(model, NatPreTrainedModel):
        model.generation_config.max_length = tokenizer.model_max_length  # Transformers would stop at 20 tokens.

    pair_filter = PairFilter(model.config, recipe.max_length_ratio, recipe.length_slack, recipe.min_pieces)
    measure = functools.partial(
        index_corpus,
        original_rows=len(real),
        tokenizer=tokenizer,
        pair_filter=pair_filter,
        progress_bar=accelerator.is_local_main_process,
    )
    index = measure(real)
    held_out = None if given else hold_out(index, recipe.validation_pairs, recipe.seed)
    with accelerator.local_main_process_first():
        excluded = np.flatnonzero(index.drops == Drop.HELD_OUT).tolist()
        corpus = augment(real, recipe.augment_names, recipe.emoji_share, recipe.joined_share, recipe.seed, excluded)
    if len(corpus) > len(real):
        index = measure(corpus)
        index.drops[excluded] = Drop.HELD_OUT
    kept, dropped = int((index.drops == Drop.KEPT).sum()), describe_drops(index.drops)
    if not kept:
        raise ValueError(f"No pair is left to train on. Dropped: {dropped}.")
    directions = index.real_directions()
    names = ", ".join(map(str, directions))
    logger.info(
        f"Training on {kept:,} of {len(corpus):,} pairs, in {names}." + (f" Dropped: {dropped}." if dropped else "")
    )

    trained = sorted({*trained_directions(model.config), *directions})
    model.config.trained_directions = list(map(str, trained))
    # A checkpoint that has no record may have been trained on anything.
    if isinstance(model, NatPreTrainedModel) and (model.config.target_pieces or not recipe.init_from):
        add_target_pieces(model, index.target_pieces)
    if (before := getattr(model.config, "longest_trained_source", None)) or not recipe.init_from:
        model.config.longest_trained_source = max(before or SHORTEST_SPLIT, index.longest_source)
    if len(targets := {direction.target for direction in trained}) == 1:
        tokenizer.tgt_lang = targets.pop()
    validation = validation_set(given or real.select(held_out), trained, recipe.validation_pairs)
    if given and not validation:
        raise ValueError(f"The validation data has none of the directions: {', '.join(map(str, trained))}.")
    if not validation:
        logger.warning("There are too few pairs to hold some out, so nothing is validated.")
    return Prepared(model, tokenizer, corpus, index, pair_filter, validation)


def _config(recipe: Recipe) -> PreTrainedConfig:
    if recipe.init_from:
        config = load_config(recipe.init_from)
        if recipe.arch not in (None, own := architecture_of(config.model_type)):
            raise ValueError(
                f"{recipe.init_from} has the {own} architecture, and cannot be fine-tuned as {recipe.arch}."
            )
    elif recipe.model_config:
        config = load_config(recipe.model_config)
        config = converted(config, recipe.arch) if recipe.arch else config
    else:
        config = default_config(recipe.arch or "dat")
    return with_settings(config, recipe.model_settings)


def _tokenizer(recipe: Recipe, corpus: Dataset, languages: list[str]) -> NatTokenizer:
    if recipe.tokenizer:
        return add_languages(NatTokenizer.from_pretrained(recipe.tokenizer), languages)
    rows = np.sort(np.random.default_rng(recipe.seed).permutation(len(corpus))[: recipe.vocab_pairs])

    def texts() -> Iterator[str]:
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = corpus[rows[start : start + CHUNK_ROWS]]
            yield from chunk["source"] + chunk["target"]

    return train_tokenizer(texts(), languages, recipe.vocab_size, max_characters=recipe.vocab_characters)


def _extended(
    model: PreTrainedModel, tokenizer: NatTokenizer, languages: list[str]
) -> tuple[PreTrainedModel, NatTokenizer]:
    """Give each new language a tag, which starts as the mean of the known ones."""
    extended = add_languages(tokenizer, languages)
    if len(extended) > model.config.vocab_size:
        model.resize_token_embeddings(len(extended), mean_resizing=False)
    known = list(tokenizer.tag_ids.values())
    with torch.no_grad():
        table = model.get_input_embeddings().weight
        for tag in set(extended.tag_ids.values()) - set(known):
            table[tag] = table[known].mean(0)
    return model, extended
