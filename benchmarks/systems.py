"""The systems that are compared, text in to text out. Each offers its settings, and the harness picks the best."""

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

Translate = Callable[[list[str]], list[str]]
Settings = dict[str, Callable[[], Translate]]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = sorted({1, min(4, CORES), CORES})
GPU_BATCHES = 128, 256, 512, 1024, 2048


def hf_nat(many: bool, model: str, to: str, device: str, batch: int | None = None, **options: Any) -> Settings:
    """On a CPU nothing is tuned: it is as a user gets it."""

    @functools.cache
    def load() -> Any:
        from transformers import pipeline

        import hf_nat  # noqa: F401

        return pipeline("translation", model=model, device=device, tgt_lang=to, **options)

    def at(size: int | None) -> Translate:
        pipe = load()
        return lambda lines: [result["translation_text"] for result in pipe(lines, batch_size=size)]

    sizes = [batch] if batch or not many or device == "cpu" else [None, *GPU_BATCHES]
    return {f"batch {size}" if size else "defaults": functools.partial(at, size) for size in sizes}


def ctranslate2(
    many: bool, model: str, to: str, device: str, beams: int, batch: int | None = None, length: int | None = None
) -> Settings:
    """`model` is a converted one, with its tokenizer.json. `length` forces the output's."""
    forced = {"min_decoding_length": length, "max_decoding_length": length} if length else {}

    def at(precision: str, workers: int, threads: int, size: int) -> Translate:
        from ctranslate2 import Translator
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(f"{model}/tokenizer.json")
        translator = Translator(model, device, compute_type=precision, intra_threads=threads, inter_threads=workers)

        def translate(lines: list[str]) -> list[str]:
            encodings = tokenizer.encode_batch(lines) if many else [tokenizer.encode(lines[0])]
            sources = [[f"<2{to}>", *encoding.tokens, "</s>"] for encoding in encodings]
            results = translator.translate_batch(sources, beam_size=beams, max_batch_size=size, **forced)
            return [tokenizer.decoder.decode(result.hypotheses[0]) for result in results]

        return translate

    if device == "cpu":
        layouts = [("int8", CORES // threads if many else 1, threads) for threads in THREADS]
    else:
        layouts = list(itertools.product(["float16", "int8_float16"], [1, 2] if many else [1], [1]))
    sizes = [0] if not many else [batch] if batch else [16, 32, 64, 128] if device == "cpu" else GPU_BATCHES
    return {
        f"{precision}, {workers} x {threads} threads" + f", batch {size}" * many: functools.partial(
            at, precision, workers, threads, size
        )
        for (precision, workers, threads), size in itertools.product(layouts, sizes)
    }


def transformers(
    many: bool, model: str, to: str, device: str, beams: int, batch: int | None = None, length: int | None = None
) -> Settings:
    forced = {"min_new_tokens": length, "max_new_tokens": length} if length else {}

    def at(dtype: str, threads: int, size: int) -> Translate:
        import torch
        from transformers import AutoModelForSeq2SeqLM

        from hf_nat import NatTokenizer

        tokenizer = NatTokenizer.from_pretrained(model)
        network = AutoModelForSeq2SeqLM.from_pretrained(model, dtype=dtype).to(device)

        def translate(lines: list[str]) -> list[str]:
            torch.set_num_threads(threads)
            order, results = sorted(range(len(lines)), key=lambda index: len(lines[index])), {}
            for start in range(0, len(lines), size):
                members = order[start : start + size]
                inputs = tokenizer([lines[i] for i in members], tgt_lang=to, padding=True, return_tensors="pt")
                ids = network.generate(**inputs.to(device), num_beams=beams, **forced)
                results.update(zip(members, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
            return [results[index] for index in range(len(lines))]

        return translate

    dtypes = ["float32", "bfloat16"] if device == "cpu" else ["float16"]
    sizes = [1] if not many else [batch] if batch else [32, 128] if device == "cpu" else GPU_BATCHES[:3]
    return {
        f"{dtype}, {threads} threads" + f", batch {size}" * many: functools.partial(at, dtype, threads, size)
        for dtype, threads, size in itertools.product(
            dtypes, THREADS if device == "cpu" and not many else [CORES], sizes
        )
    }


def convert_for_ctranslate2(checkpoint: str, folder: str, device: str) -> str:
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(checkpoint, copy_files=["tokenizer.json"])
    return converter.convert(folder, quantization="int8" if device == "cpu" else "float16", force=True)
