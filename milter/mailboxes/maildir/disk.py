"""One user's Maildir and its folders, reached only through directory descriptors.

The watcher may be root in folders that their owner can rearrange at any moment. So nothing below
the root is followed if it is a link, and only regular files of that owner are read. Failures are
OSError; a file that must be left alone raises Unfit, and one that is not ready raises Later.
"""

import errno
import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import NamedTuple

from classifier.corpus import names, packing
from classifier.errors import DataError
from classifier.mail import head
from milter.mailboxes.maildir.homes import Home

PARTS = ("new", "cur")  # in the order that mail travels, so that a listing misses none
DRAFT_PREFIX = "hamwise-"
MAX_DEPTH = 20
MAX_DIRECTORIES = 20_000
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY
_FILE = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_FS_IOC_GETVERSION = 0x80087601
_WRITER_PATIENCE = 60  # seconds; on NFS every file seems to have a writer


class Unfit(Exception):
    """The text says why the file is left alone."""


class Later(Exception):
    """Another program is busy with the file."""


class Place(NamedTuple):
    folder: str  # below the root, which is ""
    part: str  # "new" or "cur"
    file: str

    @property
    def name(self) -> names.Name:
        return names.parse(self.file)


class Opened(NamedTuple):
    place: Place
    directory: int
    descriptor: int
    status: os.stat_result
    raw: bytes  # as a mail client sees it
    packed: bool  # whether the file is compressed


class Disk:
    def __init__(self, home: Home) -> None:
        self.path = home.path
        self.root = _open_root(home)
        self.status = os.fstat(self.root)

    def close(self) -> None:
        os.close(self.root)

    def lock(self) -> None:
        """Two watchers would tag each other's copies without end."""
        try:
            fcntl.flock(self.root, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EBUSY, "another hamwise is watching it") from None
        except OSError:
            pass  # NFS cannot lock a directory

    def is_current(self) -> bool:
        """Whether the path still leads to the directory that was opened."""
        try:
            return os.path.samestat(os.stat(self.path), self.status)
        except OSError:
            return False

    @contextmanager
    def directory(self, *path: str) -> Iterator[int]:
        descriptor = os.open(".", _DIRECTORY, dir_fd=self.root)
        try:
            for level in filter(None, "/".join(path).split("/")):
                descriptor = _step(descriptor, level, os.O_NOFOLLOW)
            yield descriptor
        finally:
            os.close(descriptor)

    def walk(self) -> Iterator[tuple[str, bool]]:
        """Each directory that may be or hold a folder, and whether it is one.

        A directory is first given as no folder, before it is listed, so that the caller can watch
        it and miss nothing.
        """
        waiting, count = [""], 0
        while waiting:
            path = waiting.pop()
            if (count := count + 1) > MAX_DIRECTORIES:
                raise OSError(errno.E2BIG, f"it has over {MAX_DIRECTORIES} folders")
            yield path, False
            try:
                with self.directory(path) as descriptor, os.scandir(descriptor) as entries:
                    inside = {e.name for e in entries if e.is_dir(follow_symlinks=False)}
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            if inside.issuperset(PARTS):
                yield path, True
            if path.count("/") < MAX_DEPTH:
                waiting += (os.path.join(path, name) for name in inside - {*PARTS, "tmp"})

    def files(self, folder: str, parts: tuple[str, ...] = PARTS) -> Iterator[tuple[Place, int]]:
        """With their inode numbers."""
        for part in parts:
            with self.directory(folder, part) as descriptor, os.scandir(descriptor) as entries:
                for entry in entries:
                    if not entry.name.startswith("."):
                        yield Place(folder, part, entry.name), entry.inode()

    def stat(self, *path: str) -> os.stat_result | None:
        try:
            with self.directory(*path[:-1]) as descriptor:
                return os.stat(path[-1], dir_fd=descriptor, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def remove(self, place: Place) -> None:
        with self.directory(place.folder, place.part) as descriptor:
            os.unlink(place.file, dir_fd=descriptor)
            os.fsync(descriptor)

    @contextmanager
    def message(self, place: Place, limit: int) -> Iterator[Opened]:
        with (
            self.directory(place.folder, place.part) as directory,
            self._file(directory, place.file) as descriptor,
        ):
            _wait_for_writer(descriptor, place.name)
            status = os.fstat(descriptor)
            if status.st_size > limit:
                raise Unfit("it is larger than max_message_bytes")
            with open(descriptor, "rb", closefd=False) as file:
                stored = file.read(status.st_size)
            try:
                raw = packing.unpacked(stored, limit)
            except DataError as error:
                raise Unfit(f"it {error}") from error
            start, end = head.span(raw)
            if start == end:
                raise Unfit("it has no headers")
            yield Opened(place, directory, descriptor, status, raw, packing.is_packed(stored))

    def keywords(self, folder: str) -> bytes:
        with (
            suppress(FileNotFoundError, Unfit),
            self.directory(folder) as directory,
            self._file(directory, "dovecot-keywords") as descriptor,
        ):
            return os.read(descriptor, 65536)
        return b""

    def charge(self, size: int, count: int) -> None:
        """Tell a Maildir++ quota, if there is one, how many bytes and messages were added."""
        with (
            suppress(OSError, Unfit),  # the server recounts from time to time
            self._file(self.root, "maildirsize", os.O_WRONLY | os.O_APPEND) as descriptor,
        ):
            if (size or count) and os.fstat(descriptor).st_nlink == 1:
                os.write(descriptor, b"%d %d\n" % (size, count))

    def announce(self, folder: str) -> None:
        """Dovecot misses what has gone from new/ until it sees a change in cur/ as well."""
        with suppress(OSError), self.directory(folder, "cur") as descriptor:
            os.utime(descriptor)

    def create(self, folder: str) -> None:
        """Make what is missing of a folder, with the root's owner and mode."""
        levels = folder.split("/")
        paths = [levels[:depth] for depth in range(1, len(levels) + 1)]
        for path in [*paths, *([*levels, part] for part in ("tmp", *PARTS))]:
            if not self.stat(*path):
                with self.directory(*path[:-1]) as parent:
                    self._make_directory(parent, path[-1])

    def sweep(self, folder: str) -> None:
        """Remove the drafts that a crash left."""
        with suppress(OSError):
            for place, _ in self.files(folder, ("tmp",)):
                if place.file.startswith(DRAFT_PREFIX):
                    self.remove(place)

    def _make_directory(self, parent: int, name: str) -> None:
        # Made aside and renamed, so that a crash never leaves its owner locked out of it.
        draft = f"{DRAFT_PREFIX}folder"
        with suppress(FileExistsError):
            os.mkdir(draft, 0o700, dir_fd=parent)
        descriptor = os.open(draft, _DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            if os.listdir(descriptor):
                raise OSError(errno.ENOTEMPTY, f"{draft} is in the way")
            with suppress(PermissionError):  # a daemon that shares a group with the owner
                os.fchown(descriptor, self.status.st_uid, self.status.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(self.status.st_mode))
            os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except OSError:
            os.rmdir(draft, dir_fd=parent)
            raise
        finally:
            os.close(descriptor)
        os.fsync(parent)

    @contextmanager
    def _file(self, directory: int, name: str, access: int = os.O_RDONLY) -> Iterator[int]:
        with ExitStack() as stack:
            # Before, since to open a device is to act on it. After, since names can be swapped.
            self._check(os.stat(name, dir_fd=directory, follow_symlinks=False))
            descriptor = os.open(name, access | _FILE, dir_fd=directory)
            stack.callback(os.close, descriptor)
            self._check(os.fstat(descriptor))
            yield descriptor

    def _check(self, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            raise Unfit("it is not a regular file")
        # A hard link can bring anyone's file here, but not into a Maildir that is root's.
        owner = self.status.st_uid
        if status.st_uid != owner and (owner != 0 or status.st_nlink > 1):
            raise Unfit("it does not belong to the Maildir's owner")


def birth(descriptor: int) -> str:
    """What a file keeps through renames and links, and a copy of it lacks."""
    generation = bytes(8)  # tells apart two files that had one inode number, where there is one
    with suppress(OSError):
        generation = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, generation)
    return f"{os.fstat(descriptor).st_ino:x}.{int.from_bytes(generation, 'little'):x}"


def is_unique(birth: str) -> bool:
    return not birth.endswith(".0")


def through(descriptor: int, name: str = "") -> str:
    """A path for calls that take no descriptor."""
    return f"/proc/self/fd/{descriptor}/{name}"


def _step(descriptor: int, name: str, flags: int) -> int:
    below = os.open(name, _DIRECTORY | flags, dir_fd=descriptor)
    os.close(descriptor)
    return below


def _open_root(home: Home) -> int:
    descriptor = os.open("/", os.O_PATH)
    try:
        for depth, level in enumerate(PurePath(home.path).parts[1:], 1):
            link = os.stat(level, dir_fd=descriptor, follow_symlinks=False)
            is_link = stat.S_ISLNK(link.st_mode)
            descriptor = _step(descriptor, level, os.O_PATH | (0 if is_link else os.O_NOFOLLOW))
            # A link in a path that the settings spell out is fine, unless to another's files.
            trusted = depth < home.given and link.st_uid in (0, os.fstat(descriptor).st_uid)
            if is_link and not trusted:
                raise OSError(errno.ELOOP, f"{level} is a symbolic link; name its target instead")
        return os.open(".", _DIRECTORY, dir_fd=descriptor)
    finally:
        os.close(descriptor)


def _wait_for_writer(descriptor: int, name: names.Name) -> None:
    """`cp` and careless scripts write straight into new/, and half a message must not be tagged."""
    status = os.fstat(descriptor)
    if f"S={status.st_size}" in name.fields or time.time() - status.st_ctime > _WRITER_PATIENCE:
        return
    if not status.st_size:
        raise Later
    try:
        # A read lease is refused while there is a writer. SIGURG, unlike SIGIO, is harmless.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        raise Later from None
    except OSError:
        pass  # no leases on this file system
