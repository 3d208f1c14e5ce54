"""Opening the store that the settings describe."""

from pathlib import Path

from classifier.lessons.changes import Caps
from classifier.lessons.store import Store


def open_store(
    state: str | Path, url: str = "", *, max_lessons_per_user: int = 20_000, max_mb: int = 2048
) -> Store:
    """Touches neither disk nor network. To read lessons, `state` alone is enough."""
    caps = Caps.of(max_lessons_per_user, max_mb)
    if not url:
        return Store(state, caps)
    from classifier.lessons.shared_store import SharedStore  # msgspec is slow to import

    return SharedStore(state, caps, url)
