"""The real web server on loopback, in a thread, and a visitor who fills in its forms."""

import html
import re
import socket
import threading
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import httpx

from milter.filtering import tagging
from milter.filtering.history import recording
from milter.filtering.history.reading import History
from milter.filtering.screening import Screener
from milter.mailboxes.maildir import writing
from milter.mailboxes.maildir.watcher import Watcher
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from milter.web import server
from milter.web.sessions import Sessions

ANN, BOB, ADMIN = "ann@example.org", "bob@example.org", ""
GOOD = "Thanks, I have added my comments to the second section. Let's go through them tomorrow."
SPAM = "Dear friend, you won our lottery! To claim your $2,500,000 prize send your bank details."


class Visitor(httpx.Client):
    def __init__(self, url, verify=False):
        super().__init__(
            base_url=url, follow_redirects=True, trust_env=False, verify=verify, timeout=60
        )

    def field(self, name, page=None):
        text = (page or self.get("/rules")).text
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', text)[1])

    def submit(self, path, **fields):
        return self.post(path, data={"token": self.field("token"), **fields})

    def undo(self, page):
        return self.submit("/undo", id=re.search(r'value="(\w+)">Undo', page.text)[1])


def listed(page):
    """The subjects in a list of mail."""
    return list(map(html.unescape, re.findall(r'class="subject[^>]*><bdi>(.*?)</bdi>', page.text)))


def places(maildir):
    """How many messages are in the inbox, and in Junk."""
    return tuple(
        len([*one.glob("new/*"), *one.glob("cur/*")]) for one in (maildir, maildir / ".Junk")
    )


class Served:
    def __init__(self, folder, screener, port, stack):
        self.folder, self.screener, self._stack = folder, screener, stack
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.settings = screener.settings
        self.history, self.sessions = History(self.settings), Sessions(self.settings.state)
        self.teacher = stack.enter_context(closing(Teacher(self.settings, screener.scorer)))
        self.raws, self._numbers = {}, count()

    def visitor(self, user=None):
        visitor = self._stack.enter_context(Visitor(self.url))
        if user is not None:
            visitor.get("/enter", params={"key": self.sessions.new_link(user)})
        return visitor

    def receive(
        self, *users, subject="Notes", text=GOOD, sender="Tom <tom@example.com>", file=None
    ):
        """Returns the first user's entry. `file` is the folder of their Maildir that gets it."""
        head = (
            f"From: {sender}\nSubject: {subject}\nMessage-ID: <{next(self._numbers)}@example.com>"
        )
        raw = f"{head}\nContent-Type: text/plain; charset=utf-8\n\n{text}\n".encode()
        screened = self.screener.judge(raw, users, door="milter")
        recording.record(self.screener, screened, patience=30)
        if file is not None:
            for folder in "", ".Junk":
                writing.create(self.maildir(users[0]) / folder)
            writing.deliver(self.maildir(users[0]) / file, tagging.tag(raw, screened.outcome))
        [entry] = self.history.search(user=users[0], limit=1)
        self.raws[entry.id] = raw
        return entry

    def start_watcher(self):
        """Only mail that it has seen can be moved."""
        watcher = Watcher(self.screener, self.teacher)
        watcher.start()
        self._stack.callback(watcher.stop)
        assert watcher.idle.wait(60)

    def maildir(self, user):
        return self.folder / "mail" / user / "Maildir"


@contextmanager
def serving(folder, **settings):
    maildirs = {"maildir": (f"{folder}/mail/*/Maildir",), "maildir_user": "{1}"}
    screener = Screener(Settings(state=str(folder / "state"), **maildirs, **settings))
    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()
    with ExitStack() as stack:
        served = Served(folder, screener, listener.getsockname()[1], stack)
        arguments = [listener], screener, lambda: not stop.is_set()
        threading.Thread(target=server.run, args=arguments).start()
        stack.callback(stop.set)
        yield served
