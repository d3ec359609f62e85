"""Read a recipe from a YAML file and from flags. Both arrive as text, and one function gives it its type."""

import dataclasses
import difflib
import types
import typing
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml

from hf_nat.modeling.architectures import MODEL_SETTINGS
from hf_nat.training.recipe import Recipe

RUN_SETTINGS = {field.name: field for field in dataclasses.fields(Recipe) if field.metadata}
SETTING_TYPES: dict[str, Any] = {**{name: field.type for name, field in RUN_SETTINGS.items()}, **MODEL_SETTINGS}
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def load_recipe(path: str | Path | None = None, **overrides: Any) -> Recipe:
    """The defaults, then the file's settings, then the overrides."""
    given = (_read(Path(path)) if path else {}) | overrides
    if overrides.get("init_from") and "model_config" not in overrides:
        given.pop("model_config", None)  # A checkpoint has its own, whatever recipe it is fine-tuned with.
    settings = {name: _typed(name, value) for name, value in given.items()}
    model_settings = {name: settings.pop(name) for name in list(settings) if name in MODEL_SETTINGS}
    return Recipe(**settings, model_settings=model_settings)


def value_type(name: str) -> Any:
    """A setting's type, less None. Of a tuple or a list, the list."""
    kind = SETTING_TYPES[name]
    if get_origin(kind) in (types.UnionType, typing.Union):
        return [member for member in get_args(kind) if member is not types.NoneType][-1]
    return kind


def _read(path: Path, including: tuple[Path, ...] = ()) -> dict[str, Any]:
    """`include` and `model_config` are relative to the file that names them."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no recipe file {path}.")
    if path.resolve() in including:
        raise ValueError(f"The recipe {path} includes itself.")
    try:
        # Every value stays text. YAML's own typing reads Norwegian's code as false, and 5e-4 as a string.
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"The recipe {path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise ValueError(f"The recipe {path} must be a YAML file of `setting: value` lines.")
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    if settings.get("model_config") not in (None, "", "null"):
        settings["model_config"] = str(path.parent / settings["model_config"])
    included: dict[str, Any] = {}
    for other in _as_list(settings.pop("include", [])):
        included |= _read(path.parent / other, (*including, path.resolve()))
    return included | settings


def _typed(name: str, value: Any) -> Any:
    if name not in SETTING_TYPES:
        close = difflib.get_close_matches(name, SETTING_TYPES, 1)
        raise ValueError(f"There is no setting `{name}`." + (f" Did you mean `{close[0]}`?" if close else ""))
    if types.NoneType in get_args(SETTING_TYPES[name]) and str(value).lower() in ("", "null", "none"):
        return None
    kind = value_type(name)
    if get_origin(kind) is list:
        return [_scalar(name, get_args(kind)[0], item) for item in _as_list(value)]
    return _scalar(name, kind, value)


def _scalar(name: str, kind: Any, value: Any) -> Any:
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise ValueError(f"`{name}` must be one of {', '.join(get_args(kind))}, not {value!r}.")
        return value
    try:
        if not isinstance(value, list | dict):
            return _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        pass
    expected = {bool: "true or false", int: "a whole number", float: "a number", str: "one value"}[kind]
    raise ValueError(f"`{name}` must be {expected}, not {value!r}.")


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
