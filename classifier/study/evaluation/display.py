"""Figures as plain text. Class names and words come from senders, so they are made printable."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from classifier.study.evaluation import metrics
from classifier.study.evaluation.predictions import Predictions
from classifier.text import printable


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def chance(p: float | None) -> str:
    return "-" if p is None else f"{p:.3g}" if p >= 1e-4 else "<0.0001"


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them to the left, the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[at]) if at < left else cell.rjust(widths[at])
            for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def class_rows(figures: dict[str, Any]) -> list[list[str]]:
    return [["Class", "Precision", "Recall", "F1", "Documents"]] + [
        [name, *(percent(own[key]) for key in ("precision", "recall", "f1")), f"{own['support']:,}"]
        for name, own in figures["per_class"].items()
    ]


def confusion_rows(figures: dict[str, Any]) -> list[list[str]]:
    names = figures["classes"]
    # Many names would not fit across the page, so the columns get the rows' numbers.
    numbered = sum(map(len, names)) > 60
    heads = range(1, len(names) + 1) if numbered else names
    return [["True \\ guessed", *map(str, heads)]] + [
        [f"{number:2} {name}" if numbered else name, *map(str, row)]
        for number, (name, row) in enumerate(zip(names, figures["confusion"], strict=True), 1)
    ]


def summary(figures: dict[str, Any]) -> str:
    headlines = table(_headlines(figures), left=2)
    parts = headlines, table(class_rows(figures)), table(confusion_rows(figures))
    return "\n\n".join([*parts, *caveats(figures)])


def caveats(figures: dict[str, Any], with_accuracy: bool = True) -> Iterator[str]:
    if unknown := figures.get("of_unknown_classes"):
        yield (
            f"{unknown:,} of {figures['documents']:,} test documents are of a class that training "
            "lacks, and count as errors. --relabel renames or drops a class."
        )
    if seen := figures["also_in_training"]:
        unseen = figures["accuracy_on_unseen"] if with_accuracy else None
        rest = "" if unseen is None else f" On the others, accuracy is {percent(unseen)}."
        yield f"{seen:,} of {figures['documents']:,} test documents are also in training.{rest}"


def _headlines(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    low, high = map(percent, figures["accuracy_interval"])
    yield "Method", figures["method"]
    yield "Accuracy", f"{percent(figures['accuracy'])} (95% interval {low} to {high})"
    yield "Errors", f"{figures['errors']:,} in {figures['documents']:,} documents"
    yield "Baseline", f"{percent(figures['baseline'])} (always the largest class)"
    yield "AUC", decimal(figures["auc"])
    yield "Brier score", decimal(figures["brier"])
    if "threshold" in figures:
        for title, kind, name in (
            ("Ham flagged", "positive", "ham"),
            ("Spam missed", "negative", "spam"),
        ):
            counts = f"{figures[f'false_{kind}s']:,} of {figures['per_class'][name]['support']:,}"
            rate = percent(figures[f"false_{kind}_rate"])
            yield title, f"{rate} ({counts}) at the threshold {figures['threshold']:g}"
        fixed = figures["spam_missed_at"]
        allowed = f"{100 * fixed['false_positive_rate']:g}%"
        yield "", f"{percent(fixed['missed'])} if at most {allowed} of ham may be flagged"


def result_rows(results: dict[str, Predictions]) -> list[list[str]]:
    rows = [["Set-up", "Accuracy", "95% interval", "Errors", "Brier score"]]
    for name, tested in results.items():
        right, count = int(tested.right.sum()), len(tested.right)
        interval = " to ".join(map(percent, metrics.wilson(right, count)))
        brier = decimal(metrics.brier(tested))
        rows.append([name, percent(tested.accuracy), interval, f"{count - right:,}", brier])
    return rows
