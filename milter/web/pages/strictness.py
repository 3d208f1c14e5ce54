"""The threshold of a user or the site as named levels, each with what it would have changed."""

from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from classifier.lessons.users import SITE
from classifier.scoring.verdict import judge
from milter.filtering.history.entry import Entry, Score
from milter.teaching.teacher import Teacher
from milter.web.visit import RefusedError, Visit

_DAYS = 30
_EXAMPLES = 8
_LEVELS = {
    0.99: ("Very relaxed", "Only the plainest spam is marked."),
    0.97: ("Relaxed", "Good mail is safer, but you see more spam."),
    0.9: ("Balanced", "Spam is marked when the filter is fairly sure."),
    0.7: ("Strict", "You see less spam, but should look through Junk now and then."),
    0.5: ("Very strict", "Whatever is more likely spam than not is marked."),
}


class Level(NamedTuple):
    threshold: float
    name: str
    meaning: str
    marked: int  # of last month's mail
    changed: int  # against the level in force
    mistakes: int  # of those changed, how many the user has labelled the other way
    examples: list[Entry]


def show(visit: Visit) -> Response:
    history, days = visit.site.history, min(_DAYS, visit.settings.history_days)
    scores = history.scores(visit.whose, days)
    current, usual = visit.site.threshold(visit.whose), visit.site.usual_threshold(visit.whose)
    chances = [judge(score.log_odds).probability for score in scores]

    def marks(threshold: float) -> list[bool]:
        return [
            score.verdict == "spam" if score.by_rule else chance >= threshold
            for score, chance in zip(scores, chances, strict=True)
        ]

    now, levels = marks(current), []
    for threshold in sorted({*_LEVELS, current, usual}, reverse=True):
        then = marks(threshold)
        changed: list[Score] = [one for one, a, b in zip(scores, now, then, strict=True) if a != b]
        regretted = "ham" if threshold < current else "spam"
        mistakes = sum(score.taught == regretted for score in changed)
        examples = list(filter(None, (history.entry(one.id) for one in changed[:_EXAMPLES])))
        levels.append(
            Level(threshold, *_named(threshold), sum(then), len(changed), mistakes, examples)
        )
    return visit.show(
        "strictness", levels=levels, current=current, usual=usual, total=len(scores), days=days
    )


def change(visit: Visit) -> Response:
    teacher, user = visit.site.teacher, visit.whose or SITE
    usual = visit.site.usual_threshold(user)
    offered = {str(one): one for one in (*_LEVELS, usual, visit.site.threshold(user))}
    if (chosen := offered.get(visit.form.get("threshold", ""))) is None:
        raise RefusedError(400, "Nothing was changed", "That is not one of the levels.")
    undo = partial(_put_back, teacher, user, teacher.threshold(user))
    # Whoever chooses the site's level follows it when the admin changes it.
    teacher.set_threshold(user, None if chosen == usual else chosen)
    title = f"Saved: {_named(chosen)[0].lower()}."
    visit.site.notices.leave(
        visit.token, title, "It applies to mail that arrives from now on.", undo
    )
    return visit.go_back()


def _named(threshold: float) -> tuple[str, str]:
    other = ("Custom", f"Mail is marked when the chance of spam is {threshold * 100:g}% or more.")
    return _LEVELS.get(threshold, other)


def _put_back(teacher: Teacher, user: str, threshold: float | None) -> str:
    teacher.set_threshold(user, threshold)
    return "The level is as it was."
