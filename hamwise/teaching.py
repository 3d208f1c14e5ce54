"""What every command that changes lessons does before and after."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from classifier.errors import UnavailableError
from classifier.lessons.store import Store
from classifier.scoring.scorer import Scorer
from classifier.text import printable
from milter.settings import Settings
from milter.teaching.teacher import Teacher


@contextmanager
def teaching(settings: Settings, scorer: Scorer) -> Iterator[Teacher]:
    """When the block ends, the changes count here, and other hosts have been sent them."""
    with closing(Teacher(settings, scorer)) as teacher:
        reachable = synced(teacher.store)
        yield teacher
        if reachable:
            synced(teacher.store)
        scorer.refresh()
    if dropped := teacher.store.dropped:
        _warn(f"dropped {dropped:,} old lessons to stay in max_lessons_per_user and max_store_mb")


def synced(store: Store) -> bool:
    """Redis being away is no failure: this host has its own copy."""
    try:
        store.sync()
    except UnavailableError as error:
        _warn(str(error))
        return False
    return True


def _warn(text: str) -> None:
    print("hamwise:", printable(text), file=sys.stderr)
