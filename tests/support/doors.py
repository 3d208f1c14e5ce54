"""Sample mail for the doors, and a door on a thread of the test's own process."""

import asyncio
import re
import socket
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import uvloop

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
HEAD = (
    b"From: office@example.net\nTo: user@example.org\nSubject: Minutes\n"
    b"Date: Mon, 4 Jan 2027 09:00:00 +0000\nMessage-ID: <minutes@example.net>\n"
)
HAM = HEAD + b"\nThe minutes of the meeting are in the usual folder.\n"
SPAM = HEAD + b"\n" + GTUBE + b"\n"
FORGERIES = (
    b"x-sPAM-fLAG: YES forged\n"
    b"X-Spam-Status: Yes,\n\tforged\n"
    b"X-Spam-Flag : NO forged\n"
    b"X-Hamwise: ham; probability=0.000000; forged\n"
    b"X-Spam-Flag: forged again\n"
)


def forged(raw):
    return raw.replace(b"Subject:", FORGERIES + b"Subject:", 1)


def untagged(tagged):
    return re.sub(
        rb"(?m)^X-(?:Spam-Flag|Spam-Level|Spam-Status|Hamwise|Hamwise-Topic): .*\n", b"", tagged
    )


def failing(*arguments):
    raise RuntimeError("a fault in the scorer")


@contextmanager
def open_door(opener, *arguments, unix=False):
    """The door, with its `address`, its `loop` and a blocking `shut()`."""
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    with tempfile.TemporaryDirectory(prefix="door-") as folder:
        if unix:
            path = Path(folder, "socket")
            listener = socket.create_server(str(path), family=socket.AF_UNIX)
            path.parent.chmod(0o755)
            path.chmod(0o666)
        else:
            listener = socket.create_server(("127.0.0.1", 0))
        address = listener.getsockname()
        thread.start()
        try:
            door = asyncio.run_coroutine_threadsafe(opener(listener, *arguments), loop).result()
            door.address, door.loop = address, loop
            door.shut = lambda: asyncio.run_coroutine_threadsafe(door.close(), loop)
            try:
                yield door
            finally:
                door.shut().result(30)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
