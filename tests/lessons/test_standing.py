"""Known senders, from teaching to the verdict, on a model that suspects or trusts everything."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier import loading
from classifier.lessons.addresses import author
from classifier.lessons.rules import Rule
from classifier.mail.message import read
from classifier.scoring.authentication import Checks, term
from classifier.scoring.known import RULED, ByStanding, Remembered
from classifier.scoring.scorer import Scorer
from classifier.scoring.verdict import judge
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.lessons import configure, letter

BANK = "alerts@bank.example"
SPAMMY, CLEAN = 20.0, -20.0
PROOFS = "", "unproven", "verified"


class Bob:
    def __init__(self, state, **settings):
        self.scorer = Scorer(loading.load("none"), str(state))
        self.teacher = Teacher(Settings(state=str(state), **settings), self.scorer)
        self._count = 0

    def teach(self, label, sender=BANK, proof="", times=1, user="bob", how="teach"):
        self.teacher.proof_of = lambda raw, user: proof
        raws = [letter(sender, self._count + number + 1) for number in range(times)]
        self._count += times
        getattr(self.teacher, how)(user, label, raws)
        return raws

    def write(self, *headers):
        raw = "".join(f"{line}\n" for line in ("From: bob@home.example", *headers)) + "\nHello\n"
        return self.teacher.wrote("bob", [raw.encode()])

    def after(self, below, sender=BANK, proof="", *headers, user="bob", raw=None, terms=()):
        """What standing makes of the log odds `below`."""
        scores = self.scorer.score(
            [raw or letter(sender, 0, *headers)], user, [Checks(proof, terms)]
        )
        stages = [step.stage for step in scores.steps if isinstance(step.stage, ByStanding)]
        return stages[0].log_odds([below], scores.mail)[0] if stages else below

    def junks(self, *arguments, **options):
        return judge(self.after(*arguments, **options)).verdict == "spam"


@pytest.fixture
def bob(state):
    return Bob(state)


def test_standing_that_a_bulk_run_left_unpublished_counts_after_a_refresh(bob):
    bob.teacher.store.teach([bob.teacher.lesson("bob", "ham", letter(BANK, 1))], publish=False)
    assert bob.junks(SPAMMY)
    assert bob.scorer.is_behind()
    bob.scorer.refresh()
    assert not bob.junks(SPAMMY)


@pytest.mark.parametrize("proof", PROOFS)
def test_one_rescue_keeps_a_sender_out_of_junk_under_any_name(bob, proof):
    bob.teach("ham", f"Bank <{BANK}>", proof)
    for sender in BANK, f'"Other, name" <{BANK.upper()}>', f"{BANK} (The bank)":
        assert not bob.junks(SPAMMY, sender, proof)
    assert bob.junks(SPAMMY, BANK, proof, user="ann")
    assert bob.after(CLEAN, BANK, proof) == CLEAN


@pytest.mark.parametrize("proof", PROOFS)
def test_two_reports_keep_a_sender_in_junk_until_a_rescue(bob, proof):
    bob.teach("spam", BANK, proof)
    assert bob.after(CLEAN, BANK, proof) == CLEAN
    bob.teach("spam", BANK, proof)
    assert bob.junks(CLEAN, f"New name <{BANK}>", proof)
    bob.teach("ham", BANK, proof)
    assert not bob.junks(SPAMMY, BANK, proof)


def test_standing_follows_the_lessons(bob):
    raws = bob.teach("ham")
    bob.teacher.forget("bob", raws)
    assert bob.after(SPAMMY) == SPAMMY
    raws = bob.teach("ham")
    bob.teacher.teach("bob", "spam", raws)
    assert bob.after(SPAMMY) == SPAMMY
    bob.teach("spam")
    assert bob.junks(CLEAN)
    bob.teacher.store.erase("bob")
    assert bob.after(CLEAN) == CLEAN


def test_a_messages_own_lesson_comes_before_its_senders_standing(bob):
    (reported,) = bob.teach("spam")
    bob.teach("ham")
    assert bob.after(SPAMMY, raw=reported) == SPAMMY


def test_the_users_past_comes_before_the_sites(bob):
    bob.teach("spam", times=2, user="")
    assert bob.junks(CLEAN)
    bob.teach("ham")
    assert (bob.junks(SPAMMY), bob.junks(CLEAN, user="ann")) == (False, True)


def test_inference_gives_no_standing_and_takes_none(bob):
    bob.teach("ham", times=5, how="infer")
    assert bob.after(SPAMMY) == SPAMMY
    bob.teach("ham")
    bob.teach("spam", times=5, how="infer")
    assert not bob.junks(SPAMMY)


def test_a_correction_from_the_history_gives_standing(bob):
    (packed,) = bob.scorer.hashed([read(letter(BANK, 1))])
    assert bob.teacher.correct("bob", "ham", bytes(32), packed, f"Bank <{BANK}>")
    assert not bob.junks(SPAMMY)


def test_learn_gives_standing_and_explain_names_it(bob, run, tmp_path):
    for number in 1, 2:
        (tmp_path / f"{number}.eml").write_bytes(letter(BANK, number))
    run("learn", "--spam", "--user", "bob", "1.eml", "2.eml")
    assert bob.junks(CLEAN)
    stage = bob.scorer.score([letter(BANK)], "bob")
    (known,) = [step.stage for step in stage.steps if isinstance(step.stage, ByStanding)]
    (found,) = known.evidence(CLEAN, stage.mail)
    assert found[:2] == ("sender", f"mail from {BANK} was reported as spam")


@pytest.mark.parametrize(
    ("sender", "headers"),
    [
        (f'"{BANK}" <x@evil.example>', ()),
        (f'"Bank <{BANK}>" <x@evil.example>', ()),
        (f"{BANK} <x@evil.example>", ()),
        (f"<{BANK}> <x@evil.example>", ()),
        (f"x@evil.example (<{BANK}>)", ()),
        ("=?utf-8?q?=3Calerts=40bank.example=3E?= <x@evil.example>", ()),
        (f"{BANK}, x@evil.example", ()),
        (BANK, ("From: x@evil.example",)),
        ("x@evil.example", (f"From: {BANK}",)),
        ("alerts@bank.example.evil.example", ()),
        ("A via B <x@evil.example>", ("List-Post: <mailto:x@evil.example>", f"Reply-To: {BANK}")),
        ("x@evil.example", ("In-Reply-To: <1@example.org>", "References: <guess@home.example>")),
    ],
)
def test_naming_a_trusted_sender_gains_nothing(bob, sender, headers):
    bob.teach("ham", BANK, "verified")
    bob.write(f"To: {BANK}", "Message-ID: <k3j2h4@home.example>")
    assert bob.after(SPAMMY, sender, "verified", *headers) == SPAMMY


def test_forged_mail_borrows_nothing_and_spoils_nothing(bob):
    bob.teach("ham", BANK, "verified")
    bob.write("To: ann@example.org", "Message-ID: <k3j2h4@home.example>")
    assert bob.after(SPAMMY, BANK, "forged", "In-Reply-To: <k3j2h4@home.example>") == SPAMMY
    for proof in "forged", "unproven", "":
        bob.teach("spam", BANK, proof, times=6)
        assert not bob.junks(SPAMMY, BANK, "verified")


@pytest.mark.parametrize("result", ["dmarc=fail p=none", "spf=softfail", "dmarc=unsigned"])
def test_mail_that_fails_a_lenient_check_borrows_nothing_until_it_is_rescued(bob, result):
    bob.teach("ham")
    bob.write(f"To: {BANK}")
    for sender in BANK, "cards@bank.example":
        assert bob.after(4, sender, "unproven", terms=(term(result),)) == 4
    bob.teach("ham", BANK, "unproven")
    assert not bob.junks(SPAMMY, BANK, "unproven", terms=(term(result),))


def test_no_allow_rule_holds_when_a_sender_that_always_signed_fails(bob):
    bob.teacher.add_rules("", [Rule.of("allow", "bank.example")])
    failed = [Checks("unproven", (term("dmarc=fail p=none"),))]
    assert bob.scorer.score([letter(BANK)], "bob", failed).verdicts[0].log_odds == -RULED
    bob.teach("ham", BANK, "verified")
    assert bob.scorer.score([letter(BANK)], "bob", failed).verdicts[0].log_odds > 0


def test_a_sender_that_always_signed_and_now_does_not_is_suspect(bob):
    bob.teach("ham", BANK, "verified", times=2, how="infer")
    assert bob.after(0, BANK, "unproven") == 2
    assert bob.after(0, BANK, "") == 0  # a failed look-up is no evidence
    bob.teach("ham", BANK, "unproven")
    assert not bob.junks(SPAMMY, BANK, "unproven")


def test_what_cannot_be_verified_counts_within_bounds(bob):
    bob.write("To: Ann <ann@friends.example>, (x) cy@gmail.com", "Bcc: list: dee@gmail.com;")
    for friend in "ann@friends.example", "cy@gmail.com", "dee@gmail.com":
        assert not bob.junks(6, friend)
        assert (bob.junks(SPAMMY, friend), bob.junks(SPAMMY, friend, "verified")) == (True, False)
    bob.teach("spam", "ann@friends.example", times=2)
    assert (bob.junks(0, "ann@friends.example"), bob.junks(CLEAN, "ann@friends.example")) == (
        True,
        False,
    )


def test_a_reply_to_the_users_message_is_good(bob):
    assert bob.write("To: desk@shop.example", "Message-ID: <k3j2h4@home.example>") == 1
    assert not bob.junks(6, "sam@help.example", "", "References: <a@b.c> <k3j2h4@home.example>")


@pytest.mark.parametrize(
    "header", ["Auto-Submitted: auto-replied", "Precedence: bulk", "X-Autoreply: yes"]
)
def test_an_automatic_reply_makes_no_correspondent(bob, header):
    assert bob.write(f"To: {BANK}", header) == 0
    assert bob.write("To: ann@example.org", "Auto-Submitted: no") == 1
    assert bob.after(SPAMMY) == SPAMMY


def test_the_users_own_address_needs_proof(bob):
    bob.write("To: bob@home.example")
    bob.teach("ham", "bob@home.example")
    assert bob.after(SPAMMY, "bob@home.example") == SPAMMY
    assert bob.after(SPAMMY, "admin@home.example") == SPAMMY
    assert not bob.junks(SPAMMY, "bob@home.example", "verified")
    bob.teach("spam", "bob@home.example", times=2)
    assert bob.after(CLEAN, "bob@home.example") == CLEAN


def test_spam_that_forges_its_recipient_spoils_no_note_to_self(bob):
    hop = "Received: from x by mx.home.example for <bob@home.example>; 4 Jan 2021"
    bob.teacher.teach("bob", "spam", [letter("bob@home.example", n, hop) for n in (1, 2)])
    assert bob.after(CLEAN, "bob@home.example") == CLEAN


def test_nor_does_it_where_only_the_to_header_shows_that(bob):
    bob.teach("ham", "office@example.net")
    bob.teach("spam", "office@example.net", times=2)
    assert [bob.after(below, "office@example.net") for below in (0, SPAMMY)] == [0, SPAMMY]


def test_standing_extends_to_a_domain_unless_strangers_share_it(bob):
    for sender in BANK, "a@gmail.com", "a@comcast.net", "a@one.onmicrosoft.com":
        bob.teach("ham", sender, "verified")
    assert (
        bob.after(4, "cards@mail.bank.example", "verified") < bob.after(4, "cards@bank.example") < 4
    )
    for sender in "b@gmail.com", "b@comcast.net", "b@two.onmicrosoft.com":
        assert bob.after(4, sender, "verified") == 4
    bob.teach("spam", "a@leads.example", "verified")
    bob.teach("spam", "b@leads.example", "verified")
    assert bob.junks(0, "c@leads.example", "verified")


def test_no_address_is_readable_and_two_users_hashes_differ(bob, state):
    for user in "bob", "ann":
        bob.teacher.wrote(user, [b"From: me@home.example\nTo: secret@friends.example\n\nHello\n"])
    assert not any(b"secret" in p.read_bytes() for p in state.rglob("*") if p.is_file())
    assert len({[*bob.teacher.store.records(user)][-1].names for user in ("bob", "ann")}) == 2


def test_known_senders_travel_in_an_export_and_through_redis(state, run, server):
    """The hosts start apart, so each has a key of its own."""
    hosts = [Bob(name, store=server.url) for name in (state, "other")]
    hosts[1]._count = 10
    for number, host in enumerate(hosts):
        host.teach("spam")
        host.write(f"To: friend{number}@gmail.com")
    for host in hosts * 2:
        host.teacher.store.sync()
    configure()
    run("lessons", "export", "--output", "backup")
    run("lessons", "import", "backup", "--state", "restored")
    for host in *hosts, Bob("restored"):
        assert host.junks(CLEAN)
        assert not any(host.junks(6, f"friend{number}@gmail.com") for number in (0, 1))
    run("lessons", "erase", "--user", "bob")
    for host in hosts:
        host.teacher.store.sync()
        host.teacher.close()
        assert (host.after(6, "friend0@gmail.com"), host.teacher.store.versions()) == (6, {})


def test_a_forwarder_is_learned_from_good_mail_and_lost_by_a_report(bob):
    seal = "ARC-Seal: i=1; a=rsa-sha256; cv=none; d=alumni.example; s=k; b=AAAA"
    bob.teacher.proof_of = lambda raw, user: "forged"
    for number, (label, known) in enumerate([("ham", True), ("spam", False)]):
        bob.teacher.teach("bob", label, [letter(BANK, number, seal)])
        assert bob.scorer.knows_forwarder("bob", "alumni.example") == known
        assert not bob.scorer.knows_forwarder("ann", "alumni.example")


def test_a_damaged_digest_is_made_again(bob, state):
    bob.teach("ham")
    (path,) = (one for one in (state / "senders-1").iterdir() if one.name != "checked")
    path.write_bytes(path.read_bytes()[:-1])
    assert bob.after(SPAMMY) == SPAMMY
    assert bob.scorer.is_behind()
    bob.scorer.refresh()
    assert not bob.junks(SPAMMY)


def test_replays_memory_agrees_with_the_store(bob):
    remembered = Remembered("bob")
    for label in "ham", "spam", *["spam"] * 6, "ham", *["ham"] * 6, "spam", "spam":
        (raw,) = bob.teach(label)
        remembered.learn(read(raw), label)
        mail = bob.scorer.read([letter(BANK)], for_layers=False)
        for below in CLEAN, 0.0, SPAMMY:
            assert ByStanding([remembered], 0.9).log_odds([below], mail) == [bob.after(below)]


@given(st.lists(st.sampled_from([*'<>"(),;:\\ \n@', "a@b.c", "=?x?q?", "\xff"]), max_size=12))
def test_a_quoted_name_never_changes_the_author(pieces):
    name = "".join(pieces).replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ")
    assert author({b"from": f'"{name}" <x@example.org>'.encode()}) == "x@example.org"
    assert author({b"from": "".join(pieces).encode("latin-1")}).count("@") <= 1
