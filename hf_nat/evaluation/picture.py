"""Draw how a model came to one sentence's translation."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from hf_nat.decoding import Constraints
from hf_nat.decoding.generation_config import SEARCH_OPTIONS
from hf_nat.evaluation.graph_picture import draw_paths
from hf_nat.evaluation.passes_picture import draw_passes
from hf_nat.files import opened_for_replacing
from hf_nat.inference import Translator
from hf_nat.inference.sentences import evaluating
from hf_nat.modeling import CmlmForConditionalGeneration, DatForConditionalGeneration


@dataclasses.dataclass(repr=False)
class GraphPicture:
    """A notebook displays it."""

    svg: str
    translation: str

    def save(self, path: str | PathLike[str]) -> None:
        with opened_for_replacing(Path(path)) as file:
            file.write(self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


@torch.inference_mode()
def draw_graph(
    model: PreTrainedModel, tokenizer: Any, text: str, tgt_lang: str | None = None, **options: Any
) -> GraphPicture:
    """Draw a DAT's likely vertices and links with the path of its translation, or a CMLM's passes."""
    if not isinstance(model, DatForConditionalGeneration | CmlmForConditionalGeneration):
        raise ValueError(f"Only a DAT or a CMLM can be drawn, not a {type(model).__name__}.")
    translator = Translator(model, tokenizer, engine="eager")
    text, tokenizer = " ".join(text.split()), translator.tokenizer
    ((translation,),) = translator.translate_texts([text], tgt_lang, split_sentences=False, protect=False, **options)
    if not translation.sentences:
        raise ValueError("There are no words in the text, so there is no graph.")
    if len(translation.sentences) > 1:
        raise ValueError(f"The text is too long to draw: the model reads {translator.longest_trained_source} pieces.")
    inputs = tokenizer(text, tgt_lang=translator.target_language(tgt_lang), return_tensors="pt")
    input_ids, chosen, texts = inputs.input_ids.to(model.device), translation.sentences[0], (text, translation.text)
    with evaluating(model):
        if isinstance(model, DatForConditionalGeneration):
            return GraphPicture(draw_paths(model, tokenizer, input_ids, chosen, texts), translation.text)
        constraints = Constraints(*tokenizer.encode_pieces([(options.get("prefix") or "").strip()]))
        search = {name: value for name, value in options.items() if name in SEARCH_OPTIONS}
        svg = draw_passes(model, tokenizer, input_ids, constraints, chosen, texts, **search)
    return GraphPicture(svg, translation.text)
