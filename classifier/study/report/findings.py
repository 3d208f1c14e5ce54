"""Sentences that are drawn from the figures. A difference is claimed only where the tests agree."""

from collections.abc import Iterator

import numpy as np

from classifier.study.evaluation import display, metrics, significance
from classifier.study.evaluation.display import percent
from classifier.study.evaluation.predictions import Predictions
from classifier.study.report.blocks import Paragraph

Results = dict[str, Predictions]

_LEVEL = 0.05


def compared(results: Results) -> Paragraph:
    (first, before), (second, after) = results.items()
    test = significance.compare(before, after)
    chances = _chances(test)
    stated = [f"p = {display.chance(p)}".replace("= <", "< ") for p in chances]
    tests = f"McNemar's test gives {stated[0]}"
    tests += "".join(f", and the corrected paired t-test over the folds {p}" for p in stated[1:])
    if max(chances) < _LEVEL:
        reading = f"At the 5% level, {second if test.difference > 0 else first} is better."
    elif min(chances) < _LEVEL:
        reading = "The tests disagree at the 5% level, so the difference is not established."
    else:
        reading = "The difference could well be chance."
    return Paragraph(
        f"Accuracy is {percent(after.accuracy)} for {second} and {percent(before.accuracy)} for "
        f"{first}. Where they disagree, the former is right {test.only_second_right:,} times and "
        f"the latter {test.only_first_right:,}. {tests}. {reading}"
    )


def against(name: str, tested: Predictions, other_name: str, other: Predictions) -> str:
    test = significance.compare(other, tested)
    better = "better than" if test.difference > 0 else "worse than"
    relation = better if max(_chances(test)) < _LEVEL else "not shown to differ from"
    return (
        f"{name[0].upper()}{name[1:]}, at {percent(tested.accuracy)}, is {relation} {other_name}, "
        f"at {percent(other.accuracy)}."
    )


def of_steps(plain: Predictions, steps: Results) -> Iterator[str]:
    """With Bonferroni's correction, since one of so many would often pass by chance."""
    tests = {name: significance.compare(plain, tested) for name, tested in steps.items()}
    clear = {name: t.difference for name, t in tests.items() if t.mcnemar_p < _LEVEL / len(tests)}
    lead = f"Allowing for the {len(tests)} steps of feature processing that were tried,"
    if not clear:
        yield f"{lead} none makes a clear difference."
        return
    yield f"{lead} {len(clear)} make{'s' * (len(clear) == 1)} a clear difference."
    for verb, sign in ("rises", 1), ("falls", -1):
        names = sorted((n for n in clear if sign * clear[n] > 0), key=lambda n: -abs(clear[n]))
        if names:
            listed = ", ".join(f'"{name}" ({100 * clear[name]:+.2f} points)' for name in names)
            yield f"Accuracy {verb} with {listed}."


def of_calibration(results: Results) -> str:
    """The first is uncalibrated."""
    errors = {name: metrics.brier(tested) for name, tested in results.items()}
    (first, plain), best = next(iter(errors.items())), min(errors, key=errors.__getitem__)
    if best == first:
        return f"Calibration does not lower the Brier score of naive Bayes, {plain:.4f}."
    return (
        f"Calibration lowers the Brier score of naive Bayes from {plain:.4f} to "
        f"{errors[best]:.4f}, {best[0].lower()}{best[1:]}."
    )


def of_errors(tested: Predictions) -> Iterator[str]:
    table = metrics.confusion(tested)
    np.fill_diagonal(table, 0)
    if table.any():
        true, guessed = (tested.classes[at] for at in divmod(int(table.argmax()), len(table)))
        yield (
            f"Its commonest error is to take {true} for {guessed}: {table.max():,} of its "
            f"{table.sum():,}."
        )


def _chances(test: significance.Comparison) -> list[float]:
    return [test.mcnemar_p] if test.t_test_p is None else [test.mcnemar_p, test.t_test_p]
