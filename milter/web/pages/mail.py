"""Recent mail, the review queue, one message with its reasons, and correcting them."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from starlette.responses import Response

from classifier.labels import HAM_SPAM
from classifier.scoring.verdict import line_of
from milter.filtering import reasons
from milter.filtering.history.entry import ACTIONS, Entry
from milter.web import correcting, wording
from milter.web.pages import rules
from milter.web.visit import RefusedError, Visit

PAGE_SIZE = 50
_VERDICTS = {"": "All", "ham": "Good", "unsure": "Unsure", "spam": "Spam", "corrected": "Corrected"}
_CLOSE = 3.0  # log odds from the threshold, within which a verdict is a close call
_MOST_REASONS = 7
_SLIGHT = 0.05  # of the heaviest reason's weight; a lighter one is not worth a line


class Reason(NamedTuple):
    sentence: str
    side: str  # "ham" or "spam"
    share: int  # the length of its bar, in percent


def recent(visit: Visit) -> Response:
    text, verdict = visit.query.get("q", "").strip(), visit.query.get("verdict", "")
    verdict = verdict if verdict in _VERDICTS else ""
    before = _number(visit.query.get("before", ""))
    found = visit.site.history.search(
        text,
        user=visit.whose,
        verdict=None if verdict == "corrected" else verdict,
        corrected=verdict == "corrected",
        before=before,
        limit=PAGE_SIZE + 1,
    )
    entries = found[:PAGE_SIZE]
    link = partial(visit.url, q=text, verdict=verdict)
    return visit.show(
        "recent",
        groups=_grouped(entries, lambda one: wording.day_name(wording.local(one.time, visit.zone))),
        text=text,
        verdict=verdict,
        verdicts=_VERDICTS,
        previous=before and link(),
        next=found[PAGE_SIZE:] and link(before=entries[-1].id),
    )


def review(visit: Visit) -> Response:
    offset = _number(visit.query.get("offset", "")) or 0
    threshold = visit.site.threshold(visit.whose)
    found = visit.site.history.review(visit.whose, threshold, offset=offset, limit=PAGE_SIZE + 1)
    line = line_of(threshold)

    def heading(entry: Entry) -> str:
        if entry.action == "provider" and entry.verdict != "spam":
            return "In Junk by your provider's choice, but these look good"
        return "Close calls" if abs((entry.log_odds or 0) - line) < _CLOSE else "Clear cases"

    return visit.show(
        "review",
        groups=_grouped(found[:PAGE_SIZE], heading),
        previous=offset and visit.url("review"),
        next=found[PAGE_SIZE:] and visit.url("review", offset=offset + PAGE_SIZE),
    )


def message(visit: Visit) -> Response:
    entry = _entry(visit, visit.request.path_params["id"])
    return visit.show(
        "message",
        entry=entry,
        action=ACTIONS[entry.action],
        reasons=_reasons(entry),
        ruled=any(term.group == "rule" for term in entry.reasons),
        ruling=rules.about(visit, entry),
        back=visit.back_url(visit.query.get("back", "")),
    )


def correct(visit: Visit) -> Response:
    """A row's button is named for its label; the selection's buttons are both named `label`."""
    form = visit.form
    label = next((name for name in HAM_SPAM if name in form), form.get("label", ""))
    ids = list(dict.fromkeys(form.getlist(label if label in form else "id")))
    if label not in HAM_SPAM or len(ids) > PAGE_SIZE:
        raise RefusedError(400, "Nothing was changed", "That is not one of this page's forms.")
    if entries := [_entry(visit, id) for id in ids]:
        title, text, take_back = correcting.correct(visit.site, entries, label)
        text += rules.objection(visit, entries, label)
        visit.site.notices.leave(visit.token, title, text, take_back)
    else:
        visit.site.notices.leave(visit.token, "Nothing was selected.", "Tick some messages first.")
    return visit.go_back()


def undo(visit: Visit) -> Response:
    notices = visit.site.notices
    if take_back := notices.take_undo(visit.token, visit.form.get("id", "")):
        notices.leave(visit.token, "Undone.", take_back())
    else:
        notices.leave(visit.token, "That can no longer be undone.", "Make the opposite change.")
    return visit.go_back()


def _entry(visit: Visit, id: str) -> Entry:
    """Somebody else's message and one that does not exist get the same answer."""
    number = _number(id)
    entry = visit.site.history.entry(number) if number else None
    if entry is None or not visit.may_touch(entry.user):
        kept = wording.counted(visit.settings.history_days, "day")
        raise RefusedError(404, "That message is not here", f"Mail is listed for {kept}.")
    return entry


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None  # SQLite's range


def _grouped(
    entries: list[Entry], heading: Callable[[Entry], str]
) -> list[tuple[str, list[Entry]]]:
    return [(name, list(group)) for name, group in groupby(entries, heading)]


def _reasons(entry: Entry) -> list[Reason]:
    # Beside a rule nothing else counted, and what is left over is no reason that a person can use.
    ruled = [term for term in entry.reasons if term.group == "rule"]
    named = [term for term in entry.reasons if term.group != "prior"]
    terms = (ruled or named or entry.reasons)[:_MOST_REASONS]
    return [
        Reason(reasons.sentence(term), HAM_SPAM[term.weight > 0], round(100 * share))
        for term in terms
        if term.weight and (share := abs(term.weight / terms[0].weight)) >= _SLIGHT
    ]
