"""Show the daemon, the model, the lessons, recent verdicts, and figures for each user.

Verdicts are those of the daemon. A correction is a lesson that overrules the X-Hamwise header
of its message. Days are in UTC.
"""

import argparse
import json
from contextlib import closing
from typing import Any

from classifier import loading
from classifier.lessons.records import Count
from classifier.text import printable
from hamwise import __version__, options
from milter import running, settings
from milter.filtering import activity
from milter.filtering.history.entry import Figures
from milter.filtering.history.reading import History
from milter.service.counters import RESULTS
from milter.teaching.teacher import store_for

_PERIODS = {"today": 1, "7 days": 7, "30 days": 30}
_UNTAUGHT = {"taught": 0, "inferred": 0}
_COUNTED = (*RESULTS, "corrected to ham", "corrected to spam")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_settings(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    facts = _gather(args)
    print(json.dumps(facts) if args.json else "\n".join(map(printable, _lines(facts))))
    return 0


def _gather(args: argparse.Namespace) -> dict[str, Any]:
    chosen, path = options.settings_from(args), settings.find(args.config)
    daemon = running.daemon(chosen.state)
    name = daemon.model if daemon and not args.model else chosen.model
    description, _ = loading.load(name).contents()
    with closing(store_for(chosen)) as store:
        counts = store.counts()
        lessons = {
            "ham": sum(count.ham for count in counts.values()),
            "spam": sum(count.spam for count in counts.values()),
            "inferred": sum(count.inferred for count in counts.values()),
            "users": len(counts.keys() - {""}),
            "bytes": store.size(),
            "cap_bytes": chosen.max_store_mb * 2**20,
            "shared": store.shared,
            "waiting": store.waiting(),
        }
    recent = {period: activity.recent(chosen.state, days) for period, days in _PERIODS.items()}
    figures = History(chosen).users(max(_PERIODS.values()))
    return {
        "version": __version__,
        "settings": str(path) if path else None,
        "state": chosen.state,
        "daemon": daemon and {"pid": daemon.pid, "serving": str(daemon)},
        "model": {
            "name": name or "shipped",
            "trained_on": description.get("trained_on", {}),
            "threshold": chosen.threshold,
        },
        "lessons": lessons,
        "recent": {period: {e: seen[e] for e in _COUNTED} for period, seen in recent.items()},
        "users": {
            user: figures.get(user, Figures())._asdict() | _lessons(counts.get(user))
            for user in sorted({*figures, *counts})
        },
    }


def _lessons(count: Count | None) -> dict[str, int]:
    return {"taught": count.ham + count.spam, "inferred": count.inferred} if count else _UNTAUGHT


def _lines(facts: dict[str, Any]) -> list[str]:
    daemon, base, lessons = facts["daemon"], facts["model"], facts["lessons"]
    trained = " and ".join(f"{count:,} {label}" for label, count in base["trained_on"].items())
    lines = [
        f"Daemon    process {daemon['pid']}: {daemon['serving']}"
        if daemon
        else "Daemon    not running",
        f"Settings  {facts['settings'] or 'no file; the defaults apply'}",
        f"State     {facts['state']}",
        f"Model     {base['name']}{trained and ', trained on '}{trained};"
        f" spam from {base['threshold']}",
        f"Lessons   {lessons['ham']:,} ham and {lessons['spam']:,} spam given,"
        f" and {lessons['inferred']:,} inferred, for the site and"
        f" {lessons['users']:,} user{'s' * (lessons['users'] != 1)};"
        f" {lessons['bytes'] / 2**20:,.1f} of {lessons['cap_bytes'] // 2**20:,} MiB",
    ]
    if lessons["shared"]:
        lines.append(f"Redis     {lessons['waiting']:,} changes wait to be sent")
    if base["name"] == "none" and not (lessons["ham"] and lessons["spam"]):
        lines.append("The model is blank: teach it both ham and spam with `hamwise learn`.")
    periods = facts["recent"].values()
    rows = [("", list(facts["recent"]))]
    rows += [(event, [f"{seen[event]:,}" for seen in periods]) for event in _COUNTED]
    rows.append(("share corrected", [_share_corrected(seen) for seen in periods]))
    lines += ["", *_table(rows)]
    if users := facts["users"]:
        rows = [("last 30 days", [*Figures._fields, *_UNTAUGHT])]
        rows += [
            (user or "(site)", [f"{n:,}" for n in own.values()]) for user, own in users.items()
        ]
        lines += ["", *_table(rows)]
    return lines


def _table(rows: list[tuple[str, list[str]]]) -> list[str]:
    width = max(18, *(len(name) for name, _ in rows))
    return [f"{name:{width}}" + "".join(f"{cell:>11}" for cell in row) for name, row in rows]


def _share_corrected(seen: dict[str, int]) -> str:
    scored = seen["ham"] + seen["unsure"] + seen["spam"]
    corrected = seen["corrected to ham"] + seen["corrected to spam"]
    return f"{corrected / scored:.2%}" if scored else "-"
