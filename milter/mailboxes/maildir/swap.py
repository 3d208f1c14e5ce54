"""Replacing a delivered file by its tagged copy, or moving it, so that exactly one remains.

The order is: write the copy, record the intent, publish the copy, remove the original. At every
moment one of the two is in a folder. If a crash or a mail client cuts in, the intent stays on
record, and `settle` removes whichever of the two the user has not touched.
"""

import gzip
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from classifier.corpus import names
from milter.mailboxes.maildir import writing
from milter.mailboxes.maildir.disk import DRAFT_PREFIX, PARTS, Disk, Later, Opened, Place, through
from milter.mailboxes.maildir.record import Record, Swap

_MOVE_SECONDS = 2  # Dovecot moves by link and unlink, and is done within this time
_COPY_SECONDS = 60  # after this a link in tmp/ was abandoned


class Linked(Later):
    """The swap is made, but somebody has linked the original meanwhile."""


def replace(
    disk: Disk, record: Record, original: Opened, key: bytes, folder: str, content: bytes | None
) -> None:
    """With no `content` the file is only moved. Raises Later if a client got in between."""
    source, before = original.place, original.status
    target = Place(
        folder, source.part, str(name_for(disk, source, folder, content or original.raw))
    )
    with disk.directory(folder, target.part) as directory:
        if content is None:
            swap = Swap(key, source, target, before.st_ino, before.st_ino, before.st_nlink > 1)
            record.begin(swap)
            os.rename(source.file, target.file, src_dir_fd=original.directory, dst_dir_fd=directory)
            os.fsync(directory)
        else:
            swap = _publish(disk, record, original, key, target, directory, content)
            try:
                _retire(original, target, directory)
            except Later:
                disk.announce(folder)  # Dovecot may have seen the copy
                raise
            disk.charge(len(content) - len(original.raw), 0)
    disk.announce(source.folder)
    os.fsync(original.directory)
    if os.fstat(original.descriptor).st_nlink > before.st_nlink - (content is not None):
        raise Linked  # into another folder, or for the next recipient
    record.end(swap, done=True)


def name_for(disk: Disk, source: Place, folder: str, content: bytes, note: str = "") -> names.Name:
    """For the file that takes the place of `source` in `folder`."""
    old, fresh = source.name, names.parse(writing.unique_name(content, note))
    if folder != source.folder:
        letters = names.keyword_letters(disk.keywords(source.folder), disk.keywords(folder))
        return fresh._replace(info=old.info).with_keywords(letters)
    if not is_synced(disk, source):
        return fresh._replace(info=old.info)
    # A sync client must find the name that it knows. Dovecot must not: it caches the size.
    changes = old.sizes or disk.stat(folder, "dovecot-uidlist")
    return old.with_sizes(fresh.sizes) if changes else old


def may_be_moving(disk: Disk, message: Opened, folders: Iterable[str]) -> bool:
    """Whether a client has linked it into another folder, and may be about to unlink it here.

    A link outside this Maildir is another recipient's.
    """
    status = message.status
    if status.st_nlink == 1 or _age(status) > _COPY_SECONDS:
        return False
    for folder in folders:
        # A link is made in tmp/ and travels on from there, as this search does.
        for part in ("tmp", *PARTS) if _age(status) < _MOVE_SECONDS else ("tmp",):
            directory = disk.stat(folder, part)
            if directory and directory.st_ctime > status.st_ctime - _MOVE_SECONDS:
                others = (i for place, i in disk.files(folder, (part,)) if place != message.place)
                if (folder != message.place.folder or part == "tmp") and status.st_ino in others:
                    return True
    return False


def is_synced(disk: Disk, place: Place) -> bool:
    """mbsync keeps UIDs in file names or, with AltMap, in a database of them."""
    return place.name.synced or disk.stat(place.folder, ".isyncuidmap.db") is not None


def _publish(
    disk: Disk,
    record: Record,
    original: Opened,
    key: bytes,
    target: Place,
    into: int,
    content: bytes,
) -> Swap:
    source, before = original.place, original.status
    with disk.directory(target.folder, "tmp") as tmp:
        draft = DRAFT_PREFIX + os.urandom(8).hex()
        try:
            # Dovecot reads gzip whichever kind of compression it writes.
            stored = gzip.compress(content, 6, mtime=0) if original.packed else content
            writing.write(Path(through(tmp, draft)), stored, before)
            inode = os.lstat(draft, dir_fd=tmp).st_ino
            swap = Swap(key, source, target, before.st_ino, inode, before.st_nlink > 1)
            record.begin(swap)
            if not _is_unchanged(original):
                record.end(swap, done=False)
                raise Later
            os.rename(draft, target.file, src_dir_fd=tmp, dst_dir_fd=into)
        except Exception:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=tmp)
            raise
    os.fsync(into)
    return swap


def _is_unchanged(original: Opened) -> bool:
    try:
        now = os.stat(original.place.file, dir_fd=original.directory, follow_symlinks=False)
    except FileNotFoundError:
        return False
    then = original.status
    same_content = (now.st_size, now.st_mtime_ns) == (then.st_size, then.st_mtime_ns)
    return os.path.samestat(now, then) and same_content and now.st_nlink <= then.st_nlink


def _retire(original: Opened, target: Place, directory: int) -> None:
    if target == original.place:
        return  # the copy took its very name
    try:
        os.unlink(original.place.file, dir_fd=original.directory)
    except OSError as error:
        # A client has flagged, moved or deleted the original, and the user's act stands.
        with suppress(FileNotFoundError):
            os.unlink(target.file, dir_fd=directory)
        if isinstance(error, FileNotFoundError):
            raise Later from None
        raise


def settle(
    disk: Disk, swap: Swap, folders: Iterable[str], key_of: Callable[[Place], bytes | None]
) -> bool | None:
    """Whether an interrupted swap has left the copy. None if it is too soon to say."""
    originals, copies = [], []
    for folder in folders:
        for place, inode in disk.files(
            folder, ("tmp", *PARTS) if disk.stat(folder, "tmp") else PARTS
        ):
            if inode not in (swap.source_inode, swap.target_inode):
                continue
            if place.part == "tmp":
                if (status := disk.stat(*place)) and _age(status) < _COPY_SECONDS:
                    return None  # a client is half way through a move
            # Inode numbers are used again, so only the content proves that a file is a double.
            elif not place.name.deleted and key_of(place) == swap.key:
                only_moved = swap.source_inode == swap.target_inode
                kept_name = place.name.stem == swap.source.name.stem
                if inode != swap.source_inode or (only_moved and not kept_name):
                    copies.append(place)
                elif place.folder == swap.source.folder or not swap.shared:
                    originals.append(place)
    if not originals or not copies:
        return bool(copies)
    original, copy = originals[0], copies[0]
    handled = _handling(original, swap.source), _handling(copy, swap.target)
    if handled[0][0] and handled[1][0] and original.folder != copy.folder:
        return True  # the user has filed each of them in a folder of its own
    disk.remove(double := original if handled[0] <= handled[1] else copy)
    disk.announce(double.folder)
    return None


def _handling(now: Place, then: Place) -> tuple[bool, bool]:
    return now.folder != then.folder, now.name.flags != then.name.flags


def _age(status: os.stat_result) -> float:
    return abs(time.time() - status.st_ctime)
