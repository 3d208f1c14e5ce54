"""What every command that changes lessons or rules does before and after."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from classifier.errors import UnavailableError
from classifier.lessons.store import Store
from classifier.scoring.scorer import Scorer
from classifier.text import printable
from milter.settings import Settings
from milter.teaching.teacher import Teacher, store_for


@contextmanager
def teaching(settings: Settings, scorer: Scorer, jobs: int = 1) -> Iterator[Teacher]:
    """When the block ends, the changes count here, and other hosts have been sent them."""
    with closing(Teacher(settings, scorer)) as teacher:
        with _shared(teacher.store):
            yield teacher
        scorer.refresh(jobs)
    if dropped := teacher.store.dropped:
        warn(f"dropped {dropped:,} old lessons to stay in max_lessons_per_user and max_store_mb")


@contextmanager
def editing(settings: Settings) -> Iterator[Store]:
    """As `teaching`, for rules, which need no model."""
    with closing(store_for(settings)) as store, _shared(store):
        yield store
        store.publisher.publish()  # it says so if the rule cannot take effect


def chosen_user(name: str, settings: Settings, store: Store) -> str:
    """A stored name stays within reach after it has become an alias."""
    return name if name in store.versions() else settings.users().name(name)


def synced(store: Store) -> bool:
    """Redis being away is no failure: this host has its own copy."""
    try:
        store.sync()
    except UnavailableError as error:
        warn(str(error))
        return False
    return True


@contextmanager
def _shared(store: Store) -> Iterator[None]:
    reachable = synced(store)
    yield
    if reachable:
        synced(store)


def warn(text: str) -> None:
    print("hamwise:", printable(text), file=sys.stderr)
