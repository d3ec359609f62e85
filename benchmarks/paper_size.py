"""Time models of the papers' sizes, text in to text out: `python benchmarks/paper_size.py --device cuda`.

The weights are random, so lengths are forced: 28 tokens in and 28 out. A DAT's path can only be forced to have at least
that many, and has up to twice as many.
"""

import argparse
import itertools
import random
import string
import tempfile
from pathlib import Path
from typing import Any

import torch
from harness import System, compare, print_table, print_targets
from systems import convert_for_ctranslate2

from hf_nat import NatTokenizer, train_tokenizer
from hf_nat.modeling.architectures import ARCHITECTURES, default_config, with_settings
from hf_nat.ngram import estimate

TOKENS = 28
SIZES = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
TINY = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}


def made_up_language(vocab_size: int, sentences: int) -> tuple[NatTokenizer, list[str]]:
    """A vocabulary, and sentences whose words are one piece each."""
    generator = random.Random(0)
    words = ["".join(letters) for letters in itertools.product(string.ascii_lowercase[:16], repeat=4)][: 2 * vocab_size]
    tokenizer = train_tokenizer(words * 2, ["en", "de"], vocab_size)
    whole = sorted(piece[1:] for piece in tokenizer.get_vocab() if piece.startswith("▁") and len(piece) > 1)
    return tokenizer, [" ".join(generator.choices(whole, k=TOKENS - 2)) for _ in range(sentences)]


@torch.no_grad()
def save_random_model(folder: Path, tokenizer: NatTokenizer, lines: list[str], arch: str, **settings: Any) -> str:
    torch.manual_seed(0)
    config = with_settings(default_config(arch), settings)
    config.vocab_size = len(tokenizer)
    model = ARCHITECTURES[arch](config)
    # A random model copies its input, and a mask or a tag would leave no text to decode.
    model.get_input_embeddings().weight[: max(tokenizer.tag_ids.values()) + 1] = 0
    if arch == "cmlm":  # The five lengths around the source's
        model.length_head.bias[config.max_sentence_length - 2 :][:5] = 100
    if arch == "dat":
        model.config.language_tags = tokenizer.tag_ids
        model.ngram_models["de"] = estimate(tokenizer.encode_pieces(lines), config.vocab_size, 5, [0])
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sentences", type=int, default=4096)
    parser.add_argument("--tiny", action="store_true", help="shrink the models, to check this script on a CPU")
    arguments = parser.parse_args()
    tokenizer, lines = made_up_language(512 if arguments.tiny else 32_000, arguments.sentences)
    device, sizes = arguments.device, TINY if arguments.tiny else SIZES

    with tempfile.TemporaryDirectory() as scratch:

        def saved(arch: str, encoder: int, decoder: int, ratio: int | None = None) -> str:
            # No link may pass more vertices than one source token has, so a path has at least as many tokens.
            graph = {"upsample_ratio": ratio, "max_link_length": ratio} if ratio else {}
            folder = Path(scratch, f"{arch}-{encoder}-{decoder}")
            return save_random_model(
                folder, tokenizer, lines, arch, encoder_layers=encoder, decoder_layers=decoder, **sizes, **graph
            )

        def system(kind: str, model: str, **options: Any) -> System:
            return System(kind, {"model": model, "to": "de", "device": device, **options})

        large, twins = (
            saved("dat", 6, 6, 8),
            {depths: saved("autoregressive", *depths) for depths in ((6, 6), (12, 1), (6, 2))},
        )
        converted = {
            depths: convert_for_ctranslate2(twin, f"{twin}-converted", device) for depths, twin in twins.items()
        }
        contenders = {
            "DAT 6+6, x8": system("hf_nat", large),
            "DAT 6+6, x8, batch 128": system("hf_nat", large, batch=128),
            "DAT 6+6, x8, n-gram beam": system("hf_nat", large, method="beam", batch=128),
            "DAT 6+2, x3": system("hf_nat", saved("dat", 6, 2, 3)),
            # Random weights settle at once, and real ones seldom do.
            "CMLM 6+6, 4 passes, 5 lengths": system("hf_nat", saved("cmlm", 6, 6), when_settled="continue", batch=128),
            "CTranslate2 6+6, beam 4": system("ctranslate2", converted[6, 6], beams=4, length=TOKENS),
            "CTranslate2 12+1, greedy": system("ctranslate2", converted[12, 1], beams=1, length=TOKENS),
            "CTranslate2 12+1, greedy, batch 128": system(
                "ctranslate2", converted[12, 1], beams=1, length=TOKENS, batch=128
            ),
            "CTranslate2 6+2, greedy": system("ctranslate2", converted[6, 2], beams=1, length=TOKENS),
            "Transformers 6+6, beam 4": system("transformers", twins[6, 6], beams=4, length=TOKENS, batch=128),
        }
        results = compare(contenders, {"": lines}, singles=50, trial_lines=2048)

    rows = [
        [
            name,
            f"{own.median(''):.2f}",
            f"{own.slowest(''):.2f}",
            f"{own.rate(''):,.0f}",
            f"{own.peak_megabytes:,.0f}",
            f"{own.seconds_to_first:.1f}",
            "; ".join(own.settings),
        ]
        for name, own in results.items()
    ]
    print_table(["System", "Median ms", "99th", "Sentences/s", "Peak MB, host", "First, s", "Best settings"], rows)
    dat, dat_128, dat_beam, small_dat, cmlm, beam_4, shallow, shallow_128, small, _ = results
    one = [(dat, beam_4, 40), (dat, shallow, 10), (dat_beam, beam_4, 5), (cmlm, beam_4, 10)]
    many = [(dat_128, shallow_128, 2), (small_dat, small, 2)]
    print_targets(
        [
            (f"One sentence: {ours} against {peer}", aim, results[peer].median("") / results[ours].median(""))
            for ours, peer, aim in one
        ]
        + [
            (f"Many: {ours} against {peer}", aim, results[ours].rate("") / results[peer].rate(""))
            for ours, peer, aim in many
        ]
    )


if __name__ == "__main__":
    main()
