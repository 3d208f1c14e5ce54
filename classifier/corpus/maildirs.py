"""Where a Maildir's root and its inbox lie, in each layout that servers and sync clients use."""

import os
from collections.abc import Iterator

INBOX_NAMES = ("INBOX", "Inbox", "inbox", ".INBOX")  # sync clients keep it beside the others
NAMES_IN_HOME = ("Maildir", ".maildir", "maildir", "Mail", "mail", ".mail")


def is_inbox(folder: str) -> bool:
    """For a path below the root."""
    return not folder or folder in INBOX_NAMES


def is_folder(path: str) -> bool:
    return os.path.isdir(os.path.join(path, "cur")) or (
        os.path.isdir(os.path.join(path, "new")) and os.path.isdir(os.path.join(path, "tmp"))
    )


def is_root(path: str) -> bool:
    return any(is_folder(os.path.join(path, name)) for name in ("", *INBOX_NAMES))


def root_in(path: str) -> str | None:
    """`path`, or the Maildir in it if it is a user's home."""
    return next((root for root, inbox in inbox_places(path) if is_folder(inbox)), None)


def inbox_places(path: str) -> Iterator[tuple[str, str]]:
    """Each root that `path` may stand for, with each place where its inbox may be."""
    for root in path, *(os.path.join(path, name) for name in NAMES_IN_HOME):
        if os.path.isdir(root):
            yield from ((root, os.path.join(root, name)) for name in ("", *INBOX_NAMES))
