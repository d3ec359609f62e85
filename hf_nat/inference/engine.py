"""What the fast engines share: each is derived from a model, and again whenever that model changes."""

import itertools
import operator
import threading
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from hf_nat.modeling.pretrained import NatPreTrainedModel

Derived = TypeVar("Derived")


class Stage(NamedTuple):
    name: str
    constants: tuple[tuple[str, object], ...]

    def __call__(self, model: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
        return getattr(model, self.name)(*inputs, **dict(self.constants))


class Engine(Generic[Derived]):
    """A `StageRunner` that threads may share."""

    def __init__(self, model: NatPreTrainedModel) -> None:
        self.model = model
        self._lock = threading.RLock()
        self._current: tuple[ModelWatch, Derived] | None = None

    def __call__(
        self, name: str, *inputs: Tensor, owners: np.ndarray | None = None, **constants: object
    ) -> tuple[Tensor, ...]:
        with self._lock:
            if self._current is None or self._current[0].changed():
                self._current = ModelWatch(self.model), self.derive()
            derived = self._current[1]
        return self.run(derived, Stage(name, tuple(constants.items())), inputs, owners)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    def derive(self) -> Derived:
        raise NotImplementedError

    def run(
        self, derived: Derived, stage: Stage, inputs: tuple[Tensor, ...], owners: np.ndarray | None
    ) -> tuple[Tensor, ...]:
        raise NotImplementedError


class ModelWatch:
    """Notices a changed config, a replaced module or weight, and an edit in place, in microseconds.

    PyTorch does not count edits made through `.data`. On a CPU, a sample of each weight's bytes shows most of those.
    """

    def __init__(self, model: nn.Module) -> None:
        self._config = model.config
        tables = (table for module in model.modules() for table in (module._modules, module._parameters))
        self._tables = [table.values() for table in tables if table]
        self._weights = list(model.parameters())
        self._counted = [weight for weight in self._weights if not weight.is_inference()]
        self._samples = [_sample_of(weight) for weight in self._weights if weight.is_cpu]
        self._state = self._read()

    def changed(self) -> bool:
        return self._read() != self._state

    def _read(self) -> tuple[object, ...]:
        return (
            dict(vars(self._config)),
            list(map(id, itertools.chain.from_iterable(self._tables))),
            list(map(Tensor.data_ptr, self._weights)),
            list(map(operator.attrgetter("_version"), self._counted)),
            b"".join(self._samples),
        )


def _sample_of(weight: Tensor) -> memoryview:
    """A view of the weight's middle bytes, which follows edits to them."""
    middle = weight.numel() // 2
    return weight.detach().flatten()[middle : middle + 4].view(torch.uint8).numpy().data
