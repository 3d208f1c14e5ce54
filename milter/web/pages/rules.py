"""Always allow and Block. The admin edits the site's rules, or those of a chosen user."""

from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from classifier.errors import UsageError
from classifier.lessons.rules import ACTIONS, Rule, Rulebook, pattern_of
from classifier.lessons.users import SITE
from milter.filtering.history.entry import Entry
from milter.teaching.teacher import Teacher
from milter.web.visit import RefusedError, Visit

_MOST_SHOWN = 100  # of each kind; a search finds the rest
_NEWS = {
    "allow": ("Always allowed.", "From now on, mail from {} is let through."),
    "block": ("Blocked.", "From now on, mail from {} counts as spam."),
    "remove": ("Rule removed.", "Mail from {} is judged like any other."),
}


class Ruling(NamedTuple):
    """What the page of a message offers about its sender."""

    pattern: str  # empty if the address cannot be made a rule
    rule: Rule | None  # the user's own that applies now


def show(visit: Visit, status: int = 200, problem: str = "") -> Response:
    rules = sorted(visit.site.teacher.rules(visit.whose or SITE), key=lambda rule: rule.pattern)
    wanted = visit.query.get("q", "").strip().lower()
    found = {
        action: [rule.pattern for rule in rules if rule.action == action and wanted in rule.pattern]
        for action in ACTIONS
    }
    return visit.show(
        "rules",
        status,
        found=found,
        most=_MOST_SHOWN,
        count=len(rules),
        wanted=wanted,
        problem=problem,
        typed=visit.form.get("pattern", ""),
    )


def change(visit: Visit) -> Response:
    """A button is named for what it does. Its value is the pattern, unless one was typed."""
    action = next((name for name in _NEWS if name in visit.form), None)
    if action is None:
        raise RefusedError(400, "Nothing was changed", "That is not one of this page's forms.")
    teacher, user = visit.site.teacher, visit.whose or SITE
    try:
        pattern = pattern_of(visit.form[action] or visit.form.get("pattern", ""))
    except UsageError:
        pattern = ""
    # A name such as "Amazon" would be taken for a top-level domain, and match nothing.
    if not pattern or not (visit.form[action] or any(sign in pattern for sign in ".@*")):
        return show(visit, 400, "Give one address, like ann@example.org, or a domain.")
    earlier = next((rule.action for rule in teacher.rules(user) if rule.pattern == pattern), None)
    try:
        _set(teacher, user, pattern, action)
    except UsageError as error:
        return show(visit, 400, f"That rule was not added: {error}.")
    title, text = _NEWS[action]
    undo = partial(_set, teacher, user, pattern, earlier or "remove")
    visit.site.notices.leave(visit.token, title, text.format(pattern), undo)
    return visit.go_back()


def about(visit: Visit, entry: Entry) -> Ruling:
    try:
        pattern = pattern_of(entry.address)
    except UsageError:
        pattern = ""
    # A sender who calls himself *@example.org must not get a rule that covers everybody there.
    if "@" not in pattern or "*" in pattern or "?" in pattern:
        pattern = ""
    matching = Rulebook(visit.site.teacher.rules(entry.user)).matching(entry.address)
    return Ruling(pattern, matching[0] if matching else None)


def objection(visit: Visit, entries: list[Entry], label: str) -> str:
    """A rule beats a correction, so say when the next such message will fare no better."""
    users = {SITE, *(entry.user for entry in entries)}
    books = {user: Rulebook(visit.site.teacher.rules(user)) for user in users}
    for entry in entries:
        own = books[entry.user].matching(entry.address)
        for rule in (own or books[SITE].matching(entry.address))[:1]:
            if (rule.action == "block") == (label == "ham") and entry.proof != "forged":
                return (
                    f" A rule {'' if own else 'of the site '}still {rule.action}s {rule.pattern}."
                )
    return ""


def _set(teacher: Teacher, user: str, pattern: str, action: str) -> str:
    if action == "remove":
        teacher.remove_rule(user, pattern)
    else:
        teacher.add_rules(user, [Rule(action, pattern)])
    return _NEWS[action][1].format(pattern)
