"""Time a trained DAT beside its autoregressive twin in CTranslate2 and in Transformers, text in to text out.

python benchmarks/translation.py --twin runs/twin --to de --set short test.en test.de --plot speed.svg
"""

import argparse
import tempfile
from pathlib import Path

from harness import Result, System, compare, print_table, print_targets
from systems import convert_for_ctranslate2

from hf_nat import DEMO_MODEL
from hf_nat.evaluation.scorers import bleu
from hf_nat.files import read_lines

OURS, BEAM, CMLM = "hf_nat", "hf_nat, n-gram beam search", "hf_nat CMLM, 4 passes"
GREEDY, BEAM_4, STOCK_BEAM_4 = "CTranslate2, greedy", "CTranslate2, beam 4", "Transformers, beam 4"


def contenders(arguments: argparse.Namespace, converted: str) -> dict[str, System]:
    def system(kind: str, model: str, **options: object) -> System:
        return System(kind, {"model": model, "to": arguments.to, "device": arguments.device, **options})

    return {
        OURS: system("hf_nat", arguments.model),
        BEAM: system("hf_nat", arguments.model, method="beam"),
        "hf_nat, float32": system("hf_nat", arguments.model, dtype="float32"),
        **({CMLM: system("hf_nat", arguments.cmlm, passes=4)} if arguments.cmlm else {}),
        GREEDY: system("ctranslate2", converted, beams=1),
        BEAM_4: system("ctranslate2", converted, beams=4),
        "Transformers, greedy": system("transformers", arguments.twin, beams=1),
        STOCK_BEAM_4: system("transformers", arguments.twin, beams=4),
    }


def targets(results: dict[str, Result], name: str) -> list[tuple[str, float, float]]:
    one = [(OURS, GREEDY, 2), (OURS, BEAM_4, 3), (BEAM, BEAM_4, 1.5), (CMLM, STOCK_BEAM_4, 3)]
    return [
        *(
            (
                f"One {name} sentence: {ours} against {peer}",
                aim,
                results[peer].median(name) / results[ours].median(name),
            )
            for ours, peer, aim in one
            if ours in results
        ),
        *(
            (f"A file of them: {OURS} against {peer}", aim, results[OURS].rate(name) / results[peer].rate(name))
            for peer, aim in ((GREEDY, 1), (BEAM_4, 2))
        ),
    ]


def plot(results: dict[str, Result], scores: dict[str, float], name: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((9, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    colours = {"hf_nat": "#1d5fc4", "CTranslate2": "#d9822b", "Transformers": "#656d76"}
    for number, (system, result) in enumerate(results.items()):
        style = {
            "color": next(c for start, c in colours.items() if system.startswith(start)),
            "marker": "osD^"[number % 4],
        }
        left.scatter(1000 / result.median(name), scores[system], label=system, **style)
        right.scatter(result.rate(name), scores[system], **style)
    for axes, title in (left, "One sentence at a time"), (right, "A whole file"):
        axes.set(title=title, xlabel="Sentences a second", xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
    left.set_ylabel("BLEU")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=DEMO_MODEL, help="a DAT; by default the demo")
    parser.add_argument("--twin", required=True, help="from training_scripts/demo_twin.yaml")
    parser.add_argument("--cmlm", help="a CMLM to time too")
    parser.add_argument("--to", required=True)
    parser.add_argument("--set", nargs=3, action="append", required=True, metavar=("NAME", "SOURCE", "REFERENCE"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--sentences", type=int, default=200, help="of each set, to time one at a time")
    parser.add_argument("--plot", type=Path, help="of quality against speed, for the first set")
    arguments = parser.parse_args()
    sources, references = (
        {own[0]: [line.strip() for line in read_lines(Path(own[side]))] for own in arguments.set} for side in (1, 2)
    )
    with tempfile.TemporaryDirectory() as folder:
        converted = convert_for_ctranslate2(arguments.twin, folder, arguments.device)
        results = compare(contenders(arguments, converted), sources, arguments.sentences, trial_lines=256)

    scores = {
        name: {system: bleu(own.translations[name], references[name], arguments.to) for system, own in results.items()}
        for name in sources
    }
    headings = [f"{name}: {figure}" for name in sources for figure in ("BLEU", "median ms", "99th", "sentences/s")]
    rows = []
    for system, own in results.items():
        figures = [
            figure
            for name in sources
            for figure in (
                f"{scores[name][system]:.1f}",
                f"{own.median(name):.2f}",
                f"{own.slowest(name):.1f}",
                f"{own.rate(name):,.0f}",
            )
        ]
        rows.append([system, *figures, f"{own.peak_megabytes:,.0f}", f"{own.seconds_to_first:.1f}"])
    print_table(["System", *headings, "Peak MB", "First, s"], rows)
    print_table(["System", "Best for one", "Best for many"], [[name, *own.settings] for name, own in results.items()])
    print_targets([target for name in sources for target in targets(results, name)])
    if arguments.plot:
        plot(results, scores[first := next(iter(sources))], first, arguments.plot)


if __name__ == "__main__":
    main()
