"""From a verdict to an action and to our headers, which follow SpamAssassin's."""

import math

from classifier.mail import verdicts
from classifier.scoring.verdict import Verdict, judge
from milter.filtering.tagging import Action, Outcome
from milter.settings import Settings

# SpamAssassin's usual threshold. Rules in Exim, Sieve and mail clients compare scores with it.
REQUIRED = 5.0
_MAX_STARS = 50
_OWN = judge(-20.0)


def scored(mark: verdicts.Mark, verdict: Verdict, threshold: float, settings: Settings) -> Outcome:
    """`threshold` is the one that the verdict was judged by, which may be a user's own."""
    spam, score = verdict.verdict == "spam", points(verdict, threshold)
    headers = [
        *[("X-Spam-Flag", "YES")] * spam,  # spamass-milter takes its mere presence for spam
        ("X-Spam-Level", "*" * min(int(score), _MAX_STARS)),
        ("X-Spam-Status", f"{'Yes' if spam else 'No'}, score={score} required={REQUIRED}"),
        ("X-Hamwise", str(mark)),
    ]
    action = _action(settings, verdict.probability) if spam else "deliver"
    return Outcome(verdict, action, headers, settings.subject_tag if spam else "")


def own(seal: str) -> Outcome:
    """For our own people's mail, which is not scored. The mark tells later doors so."""
    return Outcome(_OWN, "deliver", [("X-Hamwise", str(verdicts.Mark("ham", None, seal)))], "")


def unscored(settings: Settings, *, for_good: bool = False) -> Outcome:
    """It is `for_good` if another try would end the same way."""
    action: Action = "defer" if settings.on_error == "defer" and not for_good else "deliver"
    return Outcome(None, action, [("X-Hamwise", "unscored")], "")


def points(verdict: Verdict, threshold: float) -> float:
    """The log odds on SpamAssassin's scale: moved so that spam starts at exactly REQUIRED."""
    threshold = min(max(threshold, 0.5), 1 - 1e-16)
    score = round(verdict.log_odds - math.log(threshold / (1 - threshold)) + REQUIRED, 1)
    # Exim judges by the number alone, so rounding must not carry it over the line.
    low, high = (REQUIRED, 999.9) if verdict.verdict == "spam" else (-999.9, REQUIRED - 0.1)
    return min(max(score, low), high) + 0.0  # adding zero turns -0.0 into 0.0


def _action(settings: Settings, probability: float) -> Action:
    if settings.reject_above is not None and probability > settings.reject_above:
        return "reject"
    if settings.quarantine_above is not None and probability > settings.quarantine_above:
        return "quarantine"
    return "deliver"
