"""Scripted users, and what single lessons do, simulated in memory with the daemon's stages.

The users get 100 messages a day. They correct a fifth of a day later, and mail settles after two.
A base model that was trained on a stream says nothing about it, so name models that were not.
"""

import copy
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness
from benchmarks.first_day import Bench
from classifier import loading
from classifier.corpus.sources import Sources
from classifier.lessons.addresses import author
from classifier.scoring import replay
from classifier.scoring.replay import Pupil
from classifier.scoring.scorer import Scorer
from classifier.scoring.stages import Mail
from classifier.scoring.verdict import DEFAULT_THRESHOLD, judge, line_of
from milter.teaching import filing

_CORRECTED_AFTER, _SETTLED_AFTER = 20, 200  # messages
_JUNKED = line_of(DEFAULT_THRESHOLD)
_UNSEEN = ("promotions", "commercial", "received", "parcel-notices", "lists-usrp-users")
_KEPT = 0.6  # of good mail. The rest is deleted, and teaches nothing


class User(NamedTuple):
    reports: float  # the share of missed spam
    leaves: float  # of the rest: it is read and left in the inbox
    rescues: float  # of junked good mail
    away: range = range(0)  # while these messages come. All are dealt with afterwards


USERS = {
    "lazy": User(0.5, 0.2, 0.7),
    "diligent": User(1, 0, 1),
    "never opens Junk": User(0.5, 0.2, 0),
    "never reports": User(0, 0.2, 0.7),
    "a month away": User(0.5, 0.2, 0.7, range(1000, 4000)),
}


class Item(NamedTuple):
    mail: Mail
    name: bytes
    label: str


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--models", type=Path, help="holds STREAM.model (default: the shipped one)")
    parser.add_argument("--streams", nargs="+", default=["enron2"])
    parser.add_argument("--users", nargs="+", choices=USERS, default=list(USERS))
    parser.add_argument("--one-lesson", action="store_true", help="print that table instead")
    args = parser.parse_args(argv)
    if args.one_lesson:
        model = Bench(args.corpus).without(lambda one: one.source.name.startswith(_UNSEEN))
        print(_one_lesson(Scorer(model), args.corpus / "modern"))
        return 0
    rows = []
    for name in args.streams:
        scorer = Scorer(loading.load(args.models / f"{name}.model" if args.models else ""))
        items = _items(scorer, args.corpus.glob(f"*/{name}/stream.index"))
        for user in args.users:
            errors = (_lived(scorer, items, USERS[user], infers) for infers in (False, True))
            rows.append((name, user, *errors))
    print("Spam missed + good mail junked\n")
    print(harness.table(("Stream", "User", "Corrections only", "Also settled mail"), rows))
    return 0


def _items(scorer: Scorer, indexes: Iterable[Path]) -> list[Item]:
    items = []
    for document in Sources().documents([str(index) for index in indexes]):
        mail, (name,) = replay.read(scorer, [document.read()])
        items.append(Item(mail, name, str(document.label)))
    return items


def _lived(scorer: Scorer, items: Sequence[Item], user: User, infers: bool) -> str:
    pupil, chance, wrong = Pupil(scorer), random.Random(1), {"ham": 0, "spam": 0}
    corrected: dict[int, list[Item]] = defaultdict(list)
    left: dict[int, list[tuple[Item, float]]] = defaultdict(list)
    for now, item in enumerate(items):
        for due in corrected.pop(now, ()):
            pupil.learn(*due)
        for resting in left.pop(now, ()):
            _settle(pupil, *resting)
        log_odds, acts, keeps = pupil.log_odds(item.mail), chance.random(), chance.random()
        is_spam, junked = item.label == "spam", log_odds >= _JUNKED
        seen = user.away.stop if now in user.away else now
        wrong[item.label] += junked != is_spam
        if junked != is_spam and acts < (user.reports if is_spam else user.rescues):
            corrected[seen + _CORRECTED_AFTER].append(item)
        elif infers and (junked or keeps < (user.leaves if is_spam else _KEPT)):
            left[seen + _SETTLED_AFTER].append((item, log_odds))
    return f"{wrong['spam']:,} + {wrong['ham']:,}"


def _settle(pupil: Pupil, item: Item, filed_by: float) -> None:
    junked = filed_by >= _JUNKED
    place = filing.Copy(filing.Role.JUNK if junked else filing.Role.ORDINARY, not junked, 0)
    probabilities = [judge(one).probability for one in (pupil.log_odds(item.mail), filed_by)]
    if label := filing.of_settled(place, [], filing.Flags(read=True), probabilities):
        pupil.learn(item.mail, item.name, label, inferred=True)


def _one_lesson(scorer: Scorer, modern: Path) -> str:
    """Each of 12 shop mails, good or not, is reported on its own, after each of some pasts."""
    sets: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for name in "promotions", "commercial", "received", "phishing-pot", "lists-usrp-users":
        for item in _items(scorer, (modern / name).glob("*.index")):
            sets[name, item.label].append(item)
    chance = random.Random(1)
    for items in sets.values():
        chance.shuffle(items)
    shops, notices = sets["promotions", "ham"], sets["commercial", "ham"]
    reports = shops[:8] + sets["promotions", "spam"][:4]
    good = shops[8:] + notices[:100] + sets["received", "ham"][:80]
    lists, spam, rows = sets["lists-usrp-users", "ham"], sets["phishing-pot", "spam"], []
    for counts in (
        *((500, 0, reported) for reported in (0, 1, 5, 20, 200)),
        *((0, 0, 0), (0, 0, 500), (3, 0, 200), (20, 0, 20), (0, 5, 10), (500, 100, 200)),
    ):
        pupil = Pupil(scorer)
        for item in lists[: counts[0]] + notices[100:][: counts[1]] + spam[: counts[2]]:
            pupil.learn(*item)
        before = [pupil.log_odds(item.mail) >= _JUNKED for item in good]
        changed = [_changed(pupil, scorer, report, good, before) for report in reports]
        shares = sum(before) / len(before), sum(changed) / len(changed), max(changed)
        rows.append((*counts, *(f"{share:.1%}" for share in shares)))
    header = "List mail", "Receipts", "Spam", "Junked before", "Changed, mean", "Changed, most"
    return harness.table(header, rows)


def _changed(
    pupil: Pupil, scorer: Scorer, report: Item, good: list[Item], before: list[bool]
) -> float:
    """The share of other senders' good mail that gets another verdict."""
    pupil = copy.deepcopy(pupil, {id(scorer): scorer})
    pupil.learn(report.mail, report.name, "spam")
    changed = [
        (pupil.log_odds(item.mail) >= _JUNKED) != was
        for item, was in zip(good, before, strict=True)
        if _sender(item) != _sender(report)
    ]
    return sum(changed) / len(changed)


def _sender(item: Item) -> str:
    return author(item.mail.messages[0].headers)


if __name__ == "__main__":
    raise SystemExit(main())
