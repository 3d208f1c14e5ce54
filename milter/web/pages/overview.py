"""Mail, spam and corrections by day; and for the admin, every user and the set-up's health."""

import math
from datetime import date
from typing import NamedTuple

from starlette.responses import Response

from milter.doctor import checks
from milter.filtering.history.entry import Figures
from milter.web.visit import RefusedError, Visit

_MOST_DAYS = 30
_USERS_SHOWN = 100


class Column(NamedTuple):
    """One day of the chart. Places are percentages, from the left and the top."""

    day: date
    figures: Figures
    middle: float
    top: float
    spam_top: float


def show(visit: Visit) -> Response:
    history, days = visit.site.history, max(1, min(visit.settings.history_days, _MOST_DAYS))
    daily = history.daily(visit.whose, days)
    total = Figures(*map(sum, zip(*daily.values(), strict=True)))
    scale = _round_scale(max(figures.messages for figures in daily.values()))
    columns = [
        Column(
            day,
            figures,
            middle=round(100 * (place + 0.5) / days, 2),
            top=round(100 - 100 * figures.messages / scale, 2),
            spam_top=round(100 - 100 * figures.spam / scale, 2),
        )
        for place, (day, figures) in enumerate(daily.items())
    ]
    wanted = visit.query.get("q", "").strip().lower()
    everybody = history.users(days) if visit.whose is None else {}
    users = sorted(
        (row for row in everybody.items() if wanted in row[0]), key=lambda row: -row[1].messages
    )
    return visit.show(
        "overview",
        days=days,
        total=total,
        columns=columns,
        scale=scale,
        users=users[:_USERS_SHOWN],
        user_count=len(everybody),
        wanted=wanted,
    )


def health(visit: Visit) -> Response:
    if not visit.admin:
        raise RefusedError(
            403, "This page is the admin's", "It is about the server, not your mail."
        )
    order = ("fail", "warn", "ok")
    # This process does not know its settings' file, and has given up its rights to people's mail.
    findings = [
        (topic, finding)
        for topic, finding in checks.findings(visit.settings)
        if topic != "settings" and (topic, finding.level) != ("maildir", "fail")
    ]
    findings.sort(key=lambda one: order.index(one[1].level))
    return visit.show("health", findings=findings)


def _round_scale(most: int) -> int:
    """The top of the chart: a round number whose half is one too, with room for a day's mark."""
    needed = max(most * 1.1, 2)
    step: int = 2 * 10 ** max(0, int(math.log10(needed / 4)))
    return math.ceil(needed / step) * step
