"""The messages of someone's whole mailbox, each with how it is filed."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial

from classifier.corpus import maildirs, mbox, names
from classifier.corpus.document import Document, Filed
from classifier.corpus.folders import Role, is_inbox_name

Roles = Callable[[str], Role]  # of a folder's path

_MBOX_SUFFIXES = (".mbox", ".mbx")


def in_maildir(root: str, role: Roles) -> Iterator[Document]:
    """In order of arrival across the folders, since learning depends on the order."""
    found: list[Document] = []
    # A root such as Maildir/.Trash is itself a folder with a role.
    top = _below_top(root)
    own = Role.ORDINARY if top is None else role(top)
    for path, below, _ in os.walk(root):
        if maildirs.is_folder(path):
            below[:] = [name for name in below if name not in ("cur", "new", "tmp")]
            inside = "" if path == root else os.path.relpath(path, root)
            inbox = own is Role.ORDINARY and maildirs.is_inbox(inside)
            purpose = role(inside) if own.wanted and inside else own
            folder = Filed(path, purpose, inbox, named=not inside or not own.wanted)
            if not folder.skipped:
                found += in_maildir_folder(path, folder)
        below.sort()
    return iter(sorted(found, key=_arrival))


def in_maildir_part(path: str, role: Roles) -> list[Document]:
    """If `path` is a folder's cur or new, as scripts written for sa-learn name them."""
    folder, part = os.path.split(path.rstrip("/"))
    if part not in ("cur", "new") or not folder or not maildirs.is_folder(folder):
        return []
    inside = os.path.join(folder, part, "")
    return [one for one in in_maildir(folder, role) if one.source.startswith(inside)]


def in_maildir_folder(path: str, folder: Filed) -> Iterator[Document]:
    junk_letters = _junk_letters(path)

    @cache
    def filed(flags: str, synced: bool) -> Filed:
        answered, junk = any(flag in flags for flag in "RPF"), not junk_letters.isdisjoint(flags)
        return folder._replace(
            read="S" in flags, answered=answered, junk_keyword=junk, hosted=synced
        )

    for part in "cur", "new":
        # A link could lead to another user's mail.
        if os.path.isdir(inner := os.path.join(path, part)) and not os.path.islink(inner):
            for entry in listing(inner):
                name = names.parse(entry.name)
                if entry.is_file(follow_symlinks=False) and not name.deleted:
                    own = filed(name.flags, name.synced)
                    yield Document(entry.path, own.label, None, own)


def holds_mboxes(folder: str) -> bool:
    """Whether it is a mailbox with a file for each folder, as Thunderbird's and mutt's are."""
    return os.path.isfile(os.path.join(folder, "mbox")) or any(
        name.endswith(".msf") or is_inbox_name(_folder_name(name))
        for name in os.listdir(folder)
        if name.endswith((".msf", *_MBOX_SUFFIXES))
        or (name.isalpha() and os.path.isfile(os.path.join(folder, name)))
    )


def in_mboxes(root: str, role: Roles) -> Iterator[Document]:
    """Any other file there is the client's own: an index, its filters, a log."""
    for path, below, files in os.walk(root):
        below[:] = sorted(name for name in below if name[0] != ".")
        for source in map(partial(os.path.join, path), sorted(files)):
            # Apple Mail exports a folder as Name.mbox/mbox.
            place = path if os.path.basename(source) == "mbox" else source
            named = place == root
            name = (
                os.path.basename(os.path.abspath(root)) if named else os.path.relpath(place, root)
            )
            folder = Filed(source, role(name), is_inbox_name(_folder_name(name)), named=named)
            if os.path.isfile(source) and not folder.skipped:
                with open(source, "rb") as file:
                    if mbox.opens_one(file.peek()):
                        yield from mbox.documents(source, file, None, folder, role)


def named_mbox(path: str, role: Roles) -> Filed | None:
    """How mail lies in a file with this name, if that is the name of a special folder."""
    name = _folder_name(os.path.basename(path))
    purpose, inbox = role(name), is_inbox_name(name)
    special = inbox or purpose in (Role.JUNK, Role.SENT, Role.ARCHIVE)
    return Filed(path, purpose, inbox, named=True) if special and "." not in name else None


def listing(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if e.name[0] != "."), key=lambda entry: entry.name)


def _folder_name(file: str) -> str:
    return os.path.splitext(file)[0] if file.endswith(_MBOX_SUFFIXES) else file


def _below_top(folder: str) -> str | None:
    """A mail folder's path from the top of its Maildir, or its bare name if it stands alone.
    None for a whole Maildir, which may be that of a user called Sam Junk."""
    top, inside = os.path.split(os.path.abspath(folder))
    if not maildirs.is_folder(folder):
        return None
    while (
        maildirs.is_folder(top) and maildirs.is_root(above := os.path.dirname(top)) and above != top
    ):
        top, inside = above, os.path.join(os.path.basename(top), inside)
    has_folders = any(
        name[0] == "." and maildirs.is_folder(os.path.join(folder, name))
        for name in os.listdir(folder)
    )
    return None if has_folders else inside


def _junk_letters(folder: str) -> set[str]:
    with suppress(OSError):
        # Not blocking: the file is its user's to replace with a pipe.
        descriptor = os.open(os.path.join(folder, "dovecot-keywords"), os.O_RDONLY | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            keywords = names.keywords(file.read(65536) or b"")
        return {letter for letter, word in keywords.items() if word in (b"$junk", b"junk")}
    return set()


def _arrival(document: Document) -> tuple[int, str]:
    try:
        return os.stat(document.source).st_mtime_ns, document.source.rpartition("/")[2]
    except FileNotFoundError:  # a client has just renamed it, which its reader will report
        return 0, ""
