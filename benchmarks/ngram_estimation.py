"""Time and peak memory to estimate a 5-gram model: `python benchmarks/ngram_estimation.py`. Linux only.

The text is drawn from a Zipf distribution. Nearly all its 4-grams and 5-grams differ, so it is harder than real text.
"""

import argparse
import resource
import time

import numpy as np

from hf_nat.ngram import estimate

VOCABULARY, SENTENCE_LENGTH = 32_000, 25
TARGET_SECONDS, TARGET_BYTES = 60, 2 * 10**9  # For 10 million tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, default=10_000_000)
    tokens = parser.parse_args().tokens
    weights = 1 / np.arange(1, VOCABULARY - 3)
    shape = tokens // SENTENCE_LENGTH, SENTENCE_LENGTH
    text = np.random.default_rng(0).choice(np.arange(4, VOCABULARY, dtype=np.uint16), shape, p=weights / weights.sum())

    start = time.perf_counter()
    model = estimate((sentence.tolist() for sentence in text), VOCABULARY)
    seconds, peak = time.perf_counter() - start, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    verdict = "met" if seconds < TARGET_SECONDS and peak < TARGET_BYTES else "MISSED"
    print(f"{tokens:,} tokens, {len(model):,} n-grams kept: {seconds:.1f} s, {peak / 1e9:.2f} GB. Target: {verdict}.")


if __name__ == "__main__":
    main()
