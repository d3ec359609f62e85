"""A report as a table for people."""

from typing import Any

HEADINGS = {
    "sentences": "Sentences",
    "bleu": "BLEU",
    "pivot_bleu": "Via pivot",
    "chrf": "chrF",
    "tokenised_bleu": "Tok. BLEU",
    "wrong_language": "Wrong lang. %",
    "stutter": "Stutter %",
    "baseline_bleu": "Baseline BLEU",
    "baseline_bleu_p_value": "p",
}


def format_report(report: dict[str, Any]) -> str:
    rows = {
        name + " *" * (scores["supervised"] is False): scores
        | {f"baseline_{k}": v for k, v in scores.get("baseline", {}).items()}
        for name, scores in report["directions"].items()
    }
    if len(rows) > 1:
        rows |= {f"Mean, {group.replace('_', '-')}": scores for group, scores in report["means"].items()}
    columns = [column for column in HEADINGS if any(scores.get(column) is not None for scores in rows.values())]
    table = [["Direction", *(HEADINGS[column] for column in columns)]]
    table += [[name, *(_cell(column, scores.get(column)) for column in columns)] for name, scores in rows.items()]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip() for name, *cells in table]

    notes = ["* zero-shot"] if "zero_shot" in report["means"] else []
    for metric in "bleu", "chrf":
        signatures = dict.fromkeys(scores[f"{metric}_signature"] for scores in report["directions"].values())
        notes += [f"{HEADINGS[metric]}: {signature}" for signature in signatures]
    return "\n".join([*lines, "", *notes])


def _cell(column: str, value: float | None) -> str:
    if value is None:
        return ""
    return format(value, "," if column == "sentences" else ".3f" if column.endswith("p_value") else ".1f")
