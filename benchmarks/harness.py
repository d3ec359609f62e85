"""Time systems side by side. Each has its own process, and they take turns, since a shared machine's speed drifts."""

import contextlib
import dataclasses
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import systems

ROUNDS = 5
SECONDS_PER_FIGURE = 4  # A slow system sits out the later rounds once it has had this long.
# CTranslate2 reads this once, so each needs a process. It does not choose AVX-512 by itself.
CTRANSLATE2_ENVIRONMENTS = [{}, {"CT2_FORCE_CPU_ISA": "AVX512"}]


class System(NamedTuple):
    kind: str  # A function in systems.py
    options: dict[str, Any]


@dataclasses.dataclass
class Result:
    settings: list[str]  # For one sentence, and for many
    seconds_to_first: float  # From the start of a process
    peak_megabytes: float = 0
    latencies: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # For each set of lines, in seconds
    durations: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    translations: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def median(self, name: str) -> float:
        return 1000 * statistics.median(self.latencies[name])

    def slowest(self, name: str) -> float:
        return 1000 * statistics.quantiles(self.latencies[name], n=100, method="inclusive")[98]

    def rate(self, name: str) -> float:
        return len(self.translations[name]) / statistics.median(self.durations[name])


class Worker:
    """The system's process, as the harness sees it."""

    def __init__(self, system: System, environment: dict[str, str]) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
        self.process = subprocess.Popen(
            [sys.executable, __file__, json.dumps(system)], env=os.environ | quiet | environment, **pipes
        )

    def ask(self, request: str, *arguments: Any) -> Any:
        print(json.dumps([request, *arguments]), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise ChildProcessError(f"This stopped, with the error above: {self.process.args[-1]}")
        return json.loads(answer)

    def close(self) -> None:
        self.process.communicate()


class Server:
    """The system, in its own process."""

    def __init__(self, system: System) -> None:
        self.settings = [getattr(systems, system.kind)(many, **system.options) for many in (False, True)]
        self.chosen: dict[bool, systems.Translate] = {}

    def choose(self, many: bool, name: str, warm_up: list[str]) -> None:
        self.chosen.clear()  # A peer loads a model for each setting, and its memory should count only one.
        self.chosen[many] = self.settings[many][name]()
        self.time(many, warm_up)

    def best(self, many: bool, lines: list[str]) -> tuple[float, str]:
        trials = []
        for name in self.settings[many]:
            self.choose(many, name, lines if many and len(lines) > 1000 else lines[:4])
            trials.append((statistics.median(self.time(many, lines)[0]), name))
        return min(trials)

    def time(self, many: bool, lines: list[str]) -> tuple[list[float], list[str]]:
        seconds, translations = [], []
        for call in [lines] if many else [[line] for line in lines]:
            start = time.perf_counter()
            translations += self.chosen[many](call)
            seconds.append(time.perf_counter() - start)
        return seconds, translations

    def peak_megabytes(self) -> float:
        if sys.platform == "linux":  # There, a child's `ru_maxrss` starts at its parent's.
            with Path("/proc/self/status").open() as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1e3
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def compare(
    contenders: dict[str, System], sets: dict[str, list[str]], singles: int, trial_lines: int
) -> dict[str, Result]:
    """Settings are chosen on a sample of the first set. The first `singles` of each set are also timed one by one."""
    results, workers, sample = {}, {}, next(iter(sets.values()))[:trial_lines]
    chosen: dict[str, list[str]] = {}
    with contextlib.ExitStack() as stack:
        for name, system in contenders.items():
            print(f"Trying the settings of {name}", file=sys.stderr)
            _, environment, settings = min(_trials(system, sample), key=lambda trial: trial[0])
            start, workers[name] = time.perf_counter(), Worker(system, environment)
            stack.callback(workers[name].close)
            workers[name].ask("choose", False, settings[0], sample[:1])
            described = [", ".join([own, *environment.values()]) for own in settings]
            results[name] = Result(described, time.perf_counter() - start)
            chosen[name] = settings
        for _ in range(ROUNDS):
            for label, lines in sets.items():
                for name, result in results.items():
                    if sum(latencies := result.latencies.setdefault(label, [])) < SECONDS_PER_FIGURE:
                        workers[name].ask("choose", False, chosen[name][0], sample[:8])
                        latencies += workers[name].ask("time", False, lines[:singles])[0]
                for name, result in results.items():
                    if sum(durations := result.durations.setdefault(label, [])) < SECONDS_PER_FIGURE:
                        workers[name].ask("choose", True, chosen[name][1], sample)
                        seconds, result.translations[label] = workers[name].ask("time", True, lines)
                        durations += seconds
        for name, result in results.items():
            result.peak_megabytes = workers[name].ask("peak_megabytes")
    return results


def _trials(system: System, sample: list[str]) -> Iterator[tuple[float, dict[str, str], list[str]]]:
    on_x86 = system.kind == "ctranslate2" and system.options["device"] == "cpu"
    for environment in CTRANSLATE2_ENVIRONMENTS if on_x86 else [{}]:
        with contextlib.closing(Worker(system, environment)) as worker:
            try:
                (one, one_name), (many, many_name) = (
                    worker.ask("best", False, sample[:30]),
                    worker.ask("best", True, sample),
                )
            except ChildProcessError:
                if not environment:  # Otherwise this CPU lacks what was forced.
                    raise
            else:
                yield one * many, environment, [one_name, many_name]


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    print("\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows]), end="\n\n")


def print_targets(targets: list[tuple[str, float, float]]) -> None:
    """Each is a description, how many times as fast we should be, and how many times we were."""
    rows = [[name, f"{aim:g}x", f"{got:.2f}x", "met" if got >= aim else "MISSED"] for name, aim, got in targets]
    print_table(["Target", "Aim", "Measured", ""], rows)


if __name__ == "__main__":
    server, answers, sys.stdout = Server(System(*json.loads(sys.argv[1]))), sys.stdout, sys.stderr
    for request, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(server, request)(*arguments)), file=answers, flush=True)
