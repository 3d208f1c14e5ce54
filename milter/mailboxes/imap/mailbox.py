"""What happens to one account's mail: judging and filing what is new, and learning from the rest.

A task stays on record until it is done, and doing one twice changes nothing.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from itertools import groupby

from imapclient import exceptions

from classifier.labels import Proof
from classifier.mail.verdicts import Mark
from classifier.text import printable
from milter.filtering import activity
from milter.filtering.screening import Screened, Screener
from milter.mailboxes.imap import connection
from milter.mailboxes.imap.fetching import Fetched
from milter.mailboxes.imap.record import Record, Seen, Stay, Task
from milter.mailboxes.imap.server import INBOX, ImapFolder, Server
from milter.mailboxes.imap.stumbles import Stumbles
from milter.mailboxes.imap.tracking import Tracker
from milter.settings.accounts import Account
from milter.teaching import filing
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

_AT_ONCE = 50  # messages; then new mail gets a turn
_RETRY_SECONDS = 60  # after the server has refused a move, as when the quota is full


class Mailbox:
    def __init__(
        self,
        account: Account,
        server: Server,
        record: Record,
        screener: Screener,
        teacher: Teacher,
        stumbles: Stumbles,
    ) -> None:
        self._account, self._server, self._record = account, server, record
        self._screener, self._teacher, self._stumbles = screener, teacher, stumbles
        self._dry_run = screener.settings.dry_run
        self._refused_at = -float("inf")
        self._sizes: dict[str, int] = {}
        self.has_filed = False
        self.tracker = Tracker(server, record)

    def has_new(self) -> bool:
        return bool(self._due("judge", "review"))

    def judge_new(self) -> None:
        for stay, fetched in self._fetched(self._due("judge", "review")[:_AT_ONCE]):
            screened = self._judge(fetched)
            if _has_credit(screened) and not _proof(screened):
                screened = self._verified(stay, fetched) or screened
            verdict = screened.outcome.verdict
            seen = Seen(self._teacher.identity(fetched.raw), "unscored", None, _proof(screened))
            if verdict:
                seen = seen._replace(verdict=verdict.verdict, probability=verdict.probability)
            spam = seen.verdict == "spam" and self._taught(seen) != "ham"
            movable = stay.task == "judge" and self._screener.settings.move_spam
            task: Task = "file" if spam and movable else ""
            with self._record.transaction():
                self._record.save_seen(stay.key, seen)
                self._record.save(stay._replace(task=task))
            outcome = screened.outcome._replace(action="deliver")
            try:
                if stay.task == "review":
                    outcome = outcome._replace(action="provider")
                elif task and self._file(stay):
                    outcome = outcome._replace(action="junk")
            finally:
                self._screener.report(screened._replace(outcome=outcome))

    def file_waiting(self) -> None:
        """The moves that a failure has cut short. Look at Junk first."""
        for stay in self._due("file"):
            if self._file(stay) and (seen := self._record.seen(stay.key)):
                self._screener.filed(self._user, seen.identity, "junk")

    def learn(self) -> bool:
        """From moves, keywords and sent mail. Says whether there is more to do."""
        waiting = False
        for folder, stays in groupby(sorted(self._due("weigh"), key=_folder), _folder):
            waiting |= not self._weigh(folder, list(stays))
        for task, label in ("teach spam", "spam"), ("teach ham", "ham"):
            waiting |= self._teach(self._due(task), label)
        return self._note_sent() or waiting

    def settle(self) -> bool:
        """Learns from mail that was left where it is. Says whether there is more to do."""
        settings, now = self._screener.settings, time.time()
        ripe = [
            stay
            for stay in (self._record.unsettled() if settings.learn_settled else ())
            if not stay.task
            and filing.is_ripe(
                stay.copy,
                stay.marks,
                moved=stay.mover == "user",
                noticed_for=now - (stay.noticed or now),
                settle_after=settings.settle_after,
            )
        ]
        raws: dict[str, dict[bytes, Proof]] = {"ham": {}, "spam": {}}
        for stay, fetched in self._fetched(ripe[:_AT_ONCE]):
            if label := self._settled(stay, fetched):
                raws[label][fetched.raw] = self._proof_of(stay, fetched)
        for label, some in raws.items():
            if some and not self._dry_run:
                self._teacher.infer(self._user, label, some, some)
        with self._record.transaction():
            for stay in ripe[:_AT_ONCE]:
                self._record.save(stay._replace(settled=True))
        return len(ripe) > _AT_ONCE

    @property
    def _user(self) -> str:
        return self._screener.users.name(self._account.owner)

    def _due(self, *tasks: str) -> list[Stay]:
        return [stay for stay in self._record.tasks() if stay.task in tasks]

    def _judge(self, fetched: Fetched) -> Screened:
        return self._screener.judge(
            fetched.raw,
            [self._user],
            door="imap",
            authserv_id=self._account.authserv_id,
            whole=fetched.whole,
        )

    def _verified(self, stay: Stay, fetched: Fetched) -> Screened | None:
        """A large message judged in full, or its size would shield a forger from the checks."""
        settings = self._screener.settings
        if fetched.whole or not (settings.dns and stay.uid):
            return None
        self._open(stay.folder)
        full = self._stumbles.in_full(
            self._server, stay.folder, stay.uid, settings.max_message_bytes
        )
        # It keeps the identity of its abridged form.
        return full and self._judge(full)._replace(identity=self._teacher.identity(fetched.raw))

    def _file(self, stay: Stay) -> bool:
        """Says whether it was moved."""
        if time.monotonic() < self._refused_at + _RETRY_SECONDS or not stay.uid:
            return False
        try:
            target = None if self._dry_run else self._junk_folder()
            self._open(INBOX, writing=not self._dry_run)
            flags = self._server.flags([stay.uid]).get(stay.uid)
            stays = self._record.of(stay.key)
            ours = [s for s in stays if s.mover == "hamwise" and s.went is None]
            copied = any(s.uid for s in ours)
            # Whoever has read a message and left it in the inbox has decided where it belongs.
            moves = flags is not None and (copied or not filing.Flags.of(flags).read)
            if moves and target:
                if not ours:
                    self._record.announce_move(stay.key, target)
                self._server.move(stay.uid, target.name, copied=copied)
                self.has_filed = True
            elif moves:
                log.info("%s: would move it to Junk", self._shown(stay))
        except exceptions.IMAPClientError as error:
            if connection.ends_all(error):
                raise
            self._refused_at, cause = time.monotonic(), printable(str(error)[:200])
            log.error("%s: spam stays in the inbox for now: %s", self._shown(stay), cause)
            return False
        self._record.save(stay._replace(task=""))
        return moves and target is not None

    def _junk_folder(self) -> ImapFolder:
        if not self.tracker.junk:
            self._server.make_junk(self._screener.settings)
            self.tracker.take_folders(self._server.folders(self._screener.settings))
            if not self.tracker.junk:
                raise exceptions.IMAPClientError("the server does not list the new Junk folder")
            self.tracker.look(self.tracker.junk[0])
        return self.tracker.junk[0]

    def _weigh(self, folder: str, stays: list[Stay]) -> bool:
        """Decides what the arrivals in one folder teach. False if it is too soon to say."""
        tasks: dict[Stay, Task] = {}
        for stay in stays:
            seen, history = self._record.seen(stay.key), self._record.of(stay.key)
            earlier = [one.copy for one in history if one.id != stay.id and one.came <= stay.came]
            verdict, taught = seen.verdict if seen else None, self._taught(seen)
            if filing.is_report(
                stay.copy, earlier, verdict=verdict, taught=self._taught(seen, inferred=True)
            ):
                tasks[stay] = "teach spam"
            elif filing.is_rescue(stay.copy, earlier, taught=taught):
                tasks[stay] = "teach ham"
        if tasks and filing.needs_proof(stays[0].copy):
            if time.time() - max(stay.came for stay in stays) < filing.QUIET_SECONDS:
                return False
            if self._is_bin(folder):
                tasks = {}
                self._take_back(folder)
        with self._record.transaction():
            for stay in stays:
                task = tasks.get(stay, "")
                rescued = stay.rescued or task == "teach ham"
                self._record.save(stay._replace(task=task, rescued=rescued))
        return True

    def _is_bin(self, folder: str) -> bool:
        if folder not in self._sizes:
            self._open(folder)
        return self._record.intake(folder, self._sizes[folder]).is_bin

    def _take_back(self, folder: str) -> None:
        """What looked like rescues was the start of emptying Junk."""
        stays = self._record.rescued_into(folder)
        known = filter(None, (self._record.seen(stay.key) for stay in stays))
        if stays and not self._dry_run:
            identities = [seen.identity for seen in known if self._taught(seen) == "ham"]
            self._teacher.forget_identities(self._user, identities)
        for stay in stays:
            self._record.save(stay._replace(rescued=False))

    def _teach(self, stays: list[Stay], label: str) -> bool:
        fetched = list(self._fetched(stays[:_AT_ONCE]))
        if fetched and not self._dry_run:
            proofs = {
                one.raw: self._proof_of(stay, one) or _proof(self._verified(stay, one))
                for stay, one in fetched
            }
            known = filter(None, (self._record.seen(stay.key) for stay, _ in fetched))
            marks = [Mark(s.verdict) for s in known if s.verdict and self._taught(s) != label]
            self._teacher.teach(self._user, label, proofs, proofs)
            activity.count_corrections(self._screener.settings.state, label, marks)
        for stay, one in fetched:
            seen = self._record.seen(stay.key) or Seen(self._teacher.identity(one.raw))
            with self._record.transaction():
                self._record.save_seen(stay.key, seen)
                self._record.save(stay._replace(task=""))
            verb = "would learn" if self._dry_run else "learned"
            log.info("%s: %s as %s", self._shown(stay), verb, label)
        return len(stays) > _AT_ONCE

    def _note_sent(self) -> bool:
        due = self._due("note")
        stays = [stay for stay in due if stay.folder == due[0].folder][: 10 * _AT_ONCE]
        if stays:
            self._open(stays[0].folder)
            heads = self._server.headers([stay.uid for stay in stays if stay.uid])
            if not self._dry_run:
                self._teacher.wrote(self._user, filter(filing.is_own, heads))
            with self._record.transaction():
                for stay in stays:
                    self._record.save(stay._replace(task=""))
        return len(due) > len(stays)

    def _settled(self, stay: Stay, fetched: Fetched) -> str | None:
        others = [one.copy for one in self._record.of(stay.key) if one.id != stay.id]
        verdict, seen = self._judge(fetched).outcome.verdict, self._record.seen(stay.key)
        if not verdict or (filing.needs_proof(stay.copy) and self._is_bin(stay.folder)):
            return None
        filed_by = [] if seen is None or seen.probability is None else [seen.probability]
        return filing.of_settled(stay.copy, others, stay.marks, [verdict.probability, *filed_by])

    def _proof_of(self, stay: Stay, fetched: Fetched) -> Proof:
        """No header carries it here. What held on arrival comes first, since keys get retired."""
        seen = self._record.seen(stay.key)
        return seen.proof if seen and seen.verdict else _proof(self._judge(fetched))

    def _taught(self, seen: Seen | None, *, inferred: bool = False) -> str | None:
        return (
            self._teacher.label_of(self._user, seen.identity, inferred=inferred) if seen else None
        )

    def _fetched(self, stays: Iterable[Stay]) -> Iterator[tuple[Stay, Fetched]]:
        """One that the server does not give loses its task, or we would ask without end."""
        for folder, some in groupby(sorted(stays, key=_folder), _folder):
            by_uid = {stay.uid: stay for stay in some if stay.uid}
            self._open(folder)
            # All at once, since the caller may open another folder.
            messages = self._stumbles.messages(self._server, folder, list(by_uid))
            for uid in by_uid.keys() - messages.keys():
                self._record.save(by_uid[uid]._replace(task=""))
            yield from ((by_uid[uid], fetched) for uid, fetched in messages.items())

    def _open(self, folder: str, *, writing: bool = False) -> None:
        opened = self._server.open(folder, writing=True) if writing else self._server.enter(folder)
        if opened.validity != self._record.folders()[folder].validity:
            raise exceptions.IMAPClientAbortError("the folder's UIDs have changed")
        self._sizes[folder] = opened.size

    def _shown(self, stay: Stay) -> str:
        return printable(f"{self._account.server}/{stay.folder};UID={stay.uid}")


def _proof(screened: Screened | None) -> Proof:
    return screened.scores.mail.checks[screened.row].proof if screened and screened.scores else ""


def _has_credit(screened: Screened) -> bool:
    """Whether a rule or the sender's standing has spoken for it."""
    terms = screened.scores.after_the_model(screened.row) if screened.scores else []
    return any(term.group in ("rule", "sender") and term.weight < 0 for term in terms)


def _folder(stay: Stay) -> str:
    return stay.folder
