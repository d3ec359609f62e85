"""A model card, written from what a model's config records."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

from huggingface_hub import ModelCard
from transformers import PreTrainedModel

from hf_nat.modeling.architectures import architecture_of, settings_of
from hf_nat.modeling.stamp import is_as_stamped
from hf_nat.tokenization.languages import Direction, base_language
from hf_nat.version import __version__

START, END = (
    "<!-- hf_nat rewrites the text from here to its end mark on each push. -->",
    "<!-- End of hf_nat's text. -->",
)
_KINDS = {
    "dat": "A directed acyclic Transformer, which translates a sentence in one pass",
    "cmlm": "A conditional masked language model, which translates a sentence in a few passes",
}
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$!{}]")


def model_card(
    model: PreTrainedModel, languages: Sequence[str], repo_id: str, existing: str = "", tags: Iterable[str] = ()
) -> ModelCard:
    """Whatever a person wrote in an `existing` card is kept, before and after the generated text."""
    card = ModelCard(existing or "---\n{}\n---\n")
    before, _, rest = (card.text if existing else f"\n# {_plain(repo_id)}\n\n").partition(START)
    card.text = (
        f"{before.rstrip()}\n\n{START}\n{_text(model, languages, repo_id)}\n{END}{rest.partition(END)[2] or chr(10)}"
    )
    own_tags = ["hf_nat", *(["non-autoregressive"] if model.config.model_type in _KINDS else [])]
    card.data["language"] = list(dict.fromkeys(base_language(code) for code in languages)) or card.data.get("language")
    card.data["library_name"], card.data["pipeline_tag"] = "transformers", "translation"
    card.data["tags"] = list(dict.fromkeys([*(card.data.get("tags") or ()), *own_tags, *tags]))
    return card


def _text(model: PreTrainedModel, languages: Sequence[str], repo_id: str) -> str:
    config, record = model.config, getattr(model.config, "training_record", {})
    if not is_as_stamped(model):
        record = {"credit": record.get("credit")}
    trained = list(map(Direction.parse, getattr(config, "trained_directions", [])))
    targets = [direction.target for direction in trained] or list(languages)
    target = next((code for code in targets if code != "en"), targets[0] if targets else None)
    sections = [
        f"{_KINDS.get(config.model_type, 'An autoregressive Transformer')}. It has "
        f"{model.num_parameters() / 1e6:.1f}M parameters, and needs the package `hf_nat` {__version__} or later.",
        "```python\nimport hf_nat\nfrom transformers import pipeline\n\n"
        f'translate = pipeline("translation", model={repo_id!r})\nprint(translate("Hello.", tgt_lang={target!r}))\n```',
        "## Languages",
        f"It knows {_plain(', '.join(languages))}." if languages else "",
        f"These directions had real pairs in training: {_plain(', '.join(map(str, trained)))}. Any other is zero-shot."
        if trained
        else "It does not record which directions it was trained on.",
    ]
    if scores := record.get("bleu"):
        routes, through = getattr(config, "pivot_routes", {}), record.get("pivot_bleu", {})
        rows = [
            (
                name,
                "yes" if Direction.parse(name) in trained else "no",
                f"{bleu:.1f}",
                f"{through[name]:.1f} ({routes[name]})" if name in through and name in routes else "",
            )
            for name, bleu in sorted(scores.items())
        ]
        sections += "## Scores", f"SacreBLEU on {_plain(record['scored_on'])}."
        sections.append(_table(("Direction", "Real pairs", "BLEU", "Through a pivot"), rows))
    settings = {"arch": architecture_of(config.model_type), **settings_of(config), **record.get("settings", {})}
    sections += "## Settings", _table(("Setting", "Value"), settings.items())
    if credit := record.get("credit"):
        sections += "## Credit", *map(_plain, credit)
    return "\n\n".join(filter(None, sections))


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [headings, ["---"] * len(headings), *(list(map(_plain, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _plain(value: object) -> str:
    """One line, in which nothing is Markdown or HTML."""
    text = _MARKDOWN.sub(r"\\\g<0>", html.escape(" ".join(str(value).split()), quote=False))
    return f"\\{text}" if text.startswith(("#", "-", "+", "=")) else text
