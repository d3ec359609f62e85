"""The int8 engine's output projection, its largest cost, onto the target language's pieces and the source's alone.

An exported graph has a placeholder for it. That becomes a choice among int8 matrices, one for each language and one
for the whole vocabulary, which each run makes through extra inputs.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PLACEHOLDER_DOMAIN = "hf_nat"
BLOCK = 32  # Columns come in whole blocks of this many.
MAX_TOP_WORDS = 8  # Each may come from a block of its own, so a shortlist has at least this many.
MAX_SHARE = 0.8  # Of the vocabulary. A longer shortlist saves too little.
MAX_TOTAL_SIZE = 8  # Of all shortlists, in vocabularies
BARRED = np.float32(-1e30)
# After the logits, the placeholder gives the id of each column, then the extra columns' ids and their biases.
INPUTS = {"column_ids": TensorProto.INT64, "extra_ids": TensorProto.INT64, "extra_biases": TensorProto.FLOAT}


class Branch(NamedTuple):
    number: np.ndarray
    ids: np.ndarray  # Padded to whole blocks
    members: Collection[int]


class Projection:
    """From (width, vocabulary) int8 weights, their scales, and for each language's tag its shortlist's ids."""

    def __init__(self, weight: np.ndarray, scales: np.ndarray, shortlists: Mapping[int, np.ndarray]) -> None:
        self._weight, self._scales = weight, scales
        self._branches: dict[int | None, Branch] = {None: _branch(0, np.arange(len(scales)), range(len(scales)))}
        room = MAX_TOTAL_SIZE * len(scales)
        for tag, ids in sorted(shortlists.items(), key=lambda entry: len(entry[1])):
            if MAX_TOP_WORDS * BLOCK <= len(ids) <= MAX_SHARE * len(scales) and (room := room - len(ids)) >= 0:
                self._branches[tag] = _branch(len(self._branches), ids, frozenset(ids.tolist()))

    def inputs_for(self, source: Sequence[int] | None) -> dict[str, np.ndarray]:
        """Given no source, the whole vocabulary, with each id in the column of that number."""
        number, ids, members = self._branches.get(source[0] if source else None) or self._branches[None]
        extra = [piece for piece in dict.fromkeys(source or ()) if piece not in members]
        extra_ids = np.array(extra + [0] * (-len(extra) % BLOCK if extra else BLOCK), np.int64)
        biases = np.zeros(len(extra_ids), np.float32)
        biases[len(extra) :] = BARRED
        return {
            "branch": number,
            **dict(zip(INPUTS, (np.concatenate([ids, extra_ids]), extra_ids, biases), strict=True)),
        }

    def install(self, model: onnx.ModelProto) -> bool:
        """Replace the placeholder. False if the graph has none."""
        graph = model.graph
        place = next((place for place, node in enumerate(graph.node) if node.domain == PLACEHOLDER_DOMAIN), None)
        if place is None:
            return False
        (states,), (logits, *passed_on) = graph.node[place].input, graph.node[place].output
        nodes = self._choice(list(self._branches.values()), states, logits, graph)
        nodes += (helper.make_node("Identity", [name], [own]) for name, own in zip(INPUTS, passed_on, strict=True))
        del graph.node[place]
        for node in reversed(nodes):
            graph.node.insert(place, node)
        graph.input.append(helper.make_tensor_value_info("branch", TensorProto.INT64, []))
        graph.input.extend(helper.make_tensor_value_info(name, kind, [name]) for name, kind in INPUTS.items())
        return True

    def _choice(self, branches: list[Branch], states: str, logits: str, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
        """A binary tree of `If` nodes. Its constants join `graph`."""

        def constant(name: str, array: np.ndarray) -> str:
            graph.initializer.append(numpy_helper.from_array(array, f"{logits}.{name}"))
            return f"{logits}.{name}"

        if len(branches) == 1:
            _, ids, members = branches[0]
            weight, scales = constant("weight", self._weight.take(ids, 1)), constant("scales", self._scales[ids])
            biases = constant("biases", np.where(np.arange(len(ids)) < len(members), np.float32(0), BARRED))
            inputs = [states, weight, scales, "", biases]
            return [helper.make_node("DynamicQuantizeMatMul", inputs, [logits], domain="com.microsoft")]
        middle, halves = len(branches) // 2, {}
        for name, half in ("then", branches[:middle]), ("else", branches[middle:]):
            output = helper.make_tensor_value_info(f"{logits}.{name}", TensorProto.FLOAT, None)
            halves[f"{name}_branch"] = own = helper.make_graph([], output.name, [], [output])
            own.node.extend(self._choice(half, states, output.name, own))
        return [
            helper.make_node("Less", ["branch", constant("middle", branches[middle].number)], [f"{logits}.is_first"]),
            helper.make_node("If", [f"{logits}.is_first"], [logits], **halves),
        ]


def _branch(number: int, ids: np.ndarray, members: Collection[int]) -> Branch:
    return Branch(np.array(number, np.int64), np.pad(ids, (0, -len(ids) % BLOCK)), members)
