"""Train a model from parallel text. A flag overrides the recipe file, whose keys are the flags' names."""

import argparse
from typing import Any, Literal, get_args, get_origin

from hf_nat.modeling.architectures import MODEL_SETTINGS
from hf_nat.training import train
from hf_nat.training.recipe_file import RUN_SETTINGS, load_recipe, value_type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipe", nargs="?", metavar="RECIPE", help="a YAML file, such as training_scripts/multi30k.yaml"
    )
    for name, field in RUN_SETTINGS.items():
        shown = field.default not in (None, (), "") and field.default is not False
        _add_flag(parser, name, field.metadata["description"] + (f" [{field.default}]" if shown else ""))
    model = parser.add_argument_group(
        "model settings", "These override the model's config: see help(hf_nat.DatConfig) and CmlmConfig."
    )
    for name in MODEL_SETTINGS:
        _add_flag(model, name, None)


def _add_flag(group: Any, name: str, description: str | None) -> None:
    kind = value_type(name)
    shape: dict[str, Any] = {"metavar": "N" if kind in (int, float) else "VALUE"}
    if kind is bool:
        shape = {"action": argparse.BooleanOptionalAction}
    elif name == "push_to_hub":
        shape = {"nargs": "?", "const": "true", "metavar": "REPO"}
    elif get_origin(kind) is Literal:
        shape = {"choices": get_args(kind)}
    elif get_origin(kind) is list:
        shape |= {"nargs": "+", "action": "extend"}
    group.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=description, **shape)


def run(arguments: argparse.Namespace) -> None:
    flags = vars(arguments)
    train(load_recipe(flags.pop("recipe"), **flags))
