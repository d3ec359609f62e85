"""Time a DAT beside an autoregressive checkpoint in CTranslate2 and in Transformers, text in to text out, on a CPU.

    python benchmarks/translation.py --twin runs/twin --source test.en --reference test.de --to de

Each system runs in its own process, tries its settings on a sample, and is then timed at its best.
"""

import argparse
import functools
import gzip
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Translate = Callable[[list[str]], list[str]]
Candidates = Iterator[tuple[str, Translate]]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = sorted({1, min(4, CORES), CORES})
# CTranslate2 reads these once, so each needs its own process. It does not choose AVX-512 by itself.
CTRANSLATE2_ENVIRONMENTS = [{}, {"CT2_FORCE_CPU_ISA": "AVX512"}]
TRIAL_LINES = 256
MIN_SECONDS = 5  # A shorter measurement is repeated, since a shared machine's speed drifts.


def hf_nat(arguments: argparse.Namespace, many: bool, **options: Any) -> Candidates:
    """As a user gets it: nothing is tuned."""
    from transformers import pipeline

    from hf_nat import DEMO_MODEL

    pipe = pipeline("translation", model=arguments.model or DEMO_MODEL, device="cpu", tgt_lang=arguments.to, **options)
    yield "defaults", lambda lines: [result["translation_text"] for result in pipe(lines)]


def ctranslate2(arguments: argparse.Namespace, many: bool, beams: int) -> Candidates:
    from ctranslate2 import Translator
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(arguments.twin / "tokenizer.json"))

    def translate(translator: Translator, batch: int, lines: list[str]) -> list[str]:
        encodings = tokenizer.encode_batch(lines) if many else [tokenizer.encode(lines[0])]
        sources = [[f"<2{arguments.to}>", *encoding.tokens, "</s>"] for encoding in encodings]
        results = translator.translate_batch(sources, beam_size=beams, max_batch_size=batch)
        return [tokenizer.decoder.decode(result.hypotheses[0]) for result in results]

    for threads in THREADS:
        workers = CORES // threads if many else 1
        translator = Translator(arguments.converted, compute_type="int8", intra_threads=threads, inter_threads=workers)
        for batch in (16, 32, 64, 128) if many else (0,):
            name = f"{workers} x {threads} threads" + (f", batch {batch}" if many else "")
            yield name, functools.partial(translate, translator, batch)


def transformers(arguments: argparse.Namespace, many: bool, beams: int) -> Candidates:
    import torch
    from transformers import AutoModelForSeq2SeqLM

    from hf_nat import NatTokenizer

    tokenizer = NatTokenizer.from_pretrained(arguments.twin)

    def translate(model: Any, threads: int, batch: int, lines: list[str]) -> list[str]:
        torch.set_num_threads(threads)
        order, results = sorted(range(len(lines)), key=lambda index: len(lines[index])), {}
        for start in range(0, len(lines), batch):
            members = order[start : start + batch]
            inputs = tokenizer([lines[i] for i in members], tgt_lang=arguments.to, padding=True, return_tensors="pt")
            texts = tokenizer.batch_decode(model.generate(**inputs, num_beams=beams), skip_special_tokens=True)
            results.update(zip(members, texts, strict=True))
        return [results[index] for index in range(len(lines))]

    for dtype in "float32", "bfloat16":
        model = AutoModelForSeq2SeqLM.from_pretrained(arguments.twin, dtype=dtype)
        for threads, batch in [(CORES, 32), (CORES, 128)] if many else itertools.product(THREADS, [1]):
            name = f"{dtype}, {threads} threads" + (f", batch {batch}" if many else "")
            yield name, functools.partial(translate, model, threads, batch)


SYSTEMS: dict[str, Callable[[argparse.Namespace, bool], Candidates]] = {
    "hf_nat, int8": hf_nat,
    "hf_nat, int8, n-gram beam search": functools.partial(hf_nat, method="beam"),
    "hf_nat, float32": functools.partial(hf_nat, dtype="float32"),
    "hf_nat, bfloat16": functools.partial(hf_nat, dtype="bfloat16"),
    "CTranslate2 int8, greedy": functools.partial(ctranslate2, beams=1),
    "CTranslate2 int8, beam 4": functools.partial(ctranslate2, beams=4),
    "Transformers, greedy": functools.partial(transformers, beams=1),
    "Transformers, beam 4": functools.partial(transformers, beams=4),
}


def latencies(translate: Translate, lines: list[str]) -> list[float]:
    """Milliseconds for each line."""
    return [1000 * seconds(translate, [line])[0] for line in lines]


def seconds(translate: Translate, lines: list[str]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    translations = translate(lines)
    return time.perf_counter() - start, translations


def best_of(candidates: Candidates, cost: Callable[[Translate], float], warm_up: list[str]) -> tuple[str, Translate]:
    tried = []
    for name, translate in candidates:
        translate(warm_up)
        tried.append((cost(translate), name, translate))
    return min(tried, key=lambda trial: trial[0])[1:]


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    system, lines = SYSTEMS[arguments.system], read(arguments.source)
    one_name, one = best_of(system(arguments, False), lambda f: statistics.median(latencies(f, lines[:20])), lines[:1])
    times: list[float] = []
    while sum(times) < 1000 * MIN_SECONDS:
        times += latencies(one, lines[: arguments.sentences])
    many_name, many = best_of(system(arguments, True), lambda f: seconds(f, lines[:TRIAL_LINES])[0], lines[:8])
    runs: list[tuple[float, list[str]]] = []
    while sum(elapsed for elapsed, _ in runs) < MIN_SECONDS:
        runs.append(seconds(many, lines))
    elapsed, translations = statistics.median_low(runs)
    return {
        "one": {
            "median": statistics.median(times),
            "p99": statistics.quantiles(times, n=100)[98],
            "settings": one_name,
        },
        "many": {"rate": len(lines) / elapsed, "translations": translations, "settings": many_name},
    }


def in_own_process(system: str, converted: str, environment: dict[str, str]) -> dict[str, Any] | None:
    command = [sys.executable, *sys.argv, "--system", system, "--converted", converted]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode and environment:  # This CPU lacks what was forced.
        return None
    if result.returncode:
        sys.exit(result.stderr)
    measured = json.loads(result.stdout)
    for part in measured.values():
        part["settings"] = ", ".join([part["settings"], *environment.values()])
    return measured


def read(path: Path) -> list[str]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a DAT; by default the demo")
    parser.add_argument("--twin", type=Path, required=True, help="from training_scripts/demo_twin.yaml")
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--to", required=True)
    parser.add_argument("--sentences", type=int, default=500, help="to time one at a time")
    parser.add_argument("--system", help=argparse.SUPPRESS)
    parser.add_argument("--converted", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.system:
        print(json.dumps(measure(arguments)))
        return

    from ctranslate2.converters import TransformersConverter

    from hf_nat.evaluation.scorers import bleu

    print("| System | BLEU | One sentence, median ms | 99th percentile | Sentences/s | Best settings: one; many |")
    print("|---|---:|---:|---:|---:|---|")
    medians = {}
    with tempfile.TemporaryDirectory() as converted:
        TransformersConverter(str(arguments.twin)).convert(converted, quantization="int8", force=True)
        for system in SYSTEMS:
            environments = CTRANSLATE2_ENVIRONMENTS if system.startswith("CTranslate2") else [{}]
            runs = [run for environment in environments if (run := in_own_process(system, converted, environment))]
            one = min((run["one"] for run in runs), key=lambda part: part["median"])
            many = max((run["many"] for run in runs), key=lambda part: part["rate"])
            score, medians[system] = bleu(many["translations"], read(arguments.reference), arguments.to), one["median"]
            figures = f"{score:.1f} | {one['median']:.2f} | {one['p99']:.2f} | {many['rate']:,.0f}"
            print(f"| {system} | {figures} | {one['settings']}; {many['settings']} |", flush=True)
    lead = medians["CTranslate2 int8, beam 4"] / medians["hf_nat, int8"]
    cost = medians["hf_nat, int8, n-gram beam search"] / medians["hf_nat, int8"]
    print(f"\nFor one sentence, faster than CTranslate2's beam 4: {lead:.2f}x, {'met' if lead > 1 else 'MISSED'}.")
    print(f"Beam search within twice lookahead's time: {cost:.2f}x, {'met' if cost <= 2 else 'MISSED'}.")


if __name__ == "__main__":
    main()
