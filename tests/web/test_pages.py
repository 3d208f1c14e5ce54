import re
from pathlib import Path

import pytest

from milter.filtering import activity
from milter.filtering.history import database, writing
from milter.web.pages import mail
from tests.web.serving import ADMIN, ANN, SPAM, listed, places, serving


def notice(page):
    return re.sub("<.*?>", "", re.search(r'class="notice".*?<p>(.*?)</p>', page.text, re.S)[1])


def judged(web, subject, log_odds, verdict, **fields):
    """An entry with a chosen score and no features."""
    like = (web.history.search(limit=1) or [web.receive("other@example.org")])[0]
    entry = like._replace(
        user=ANN, subject=subject, identity=subject.encode().ljust(32), log_odds=log_odds
    )
    entry = entry._replace(**{"verdict": verdict, "action": "deliver", "taught": None, **fields})
    writing.add(web.settings, [writing.Judged([entry], b"")])
    return web.history.search(limit=1)[0]


def verdict_now(web, entry):
    web.teacher.keep_up()
    return web.screener.screen(web.raws[entry.id], [entry.user], door="test").verdict.verdict


def test_every_page_has_something_to_say_without_mail(web):
    ann = web.visitor(ANN)
    for path, words in {
        "/": "No mail yet",
        "/?q=x": "Nothing found",
        "/review": "Nothing to review",
        "/rules": "Nobody yet",
        "/strictness": "Once there is mail",
        "/overview": "Nothing to count yet",
        "/nothing": "There is no such page",
    }.items():
        assert words in ann.get(path).text


def test_it_says_when_no_history_is_kept(tmp_path):
    with serving(tmp_path, history_days=0) as web:
        ann = web.visitor(ANN)
        assert "No list of mail is kept" in ann.get("/").text
        for path in "/review", "/overview", "/strictness":
            assert ann.get(path).status_code == 200


def test_search_filters_and_paging_work_together(web, monkeypatch):
    monkeypatch.setattr(mail, "PAGE_SIZE", 2)
    for number in range(3):
        web.receive(ANN, subject=f"Invoice {number}")
        web.receive(ANN, subject=f"Prize {number}", text=SPAM, sender="win@lottery.example")
    ann = web.visitor(ANN)
    first = ann.get("/?q=INVOICE")
    second = ann.get(re.search(r'rel="next" href="(.*?)"', first.text)[1].replace("&amp;", "&"))
    assert (listed(first), listed(second)) == (["Invoice 2", "Invoice 1"], ["Invoice 0"])
    assert 'rel="next"' not in second.text
    assert listed(ann.get("/?verdict=spam")) == ["Prize 2", "Prize 1"]


def test_review_starts_with_the_providers_mistakes_then_the_least_certain(web):
    judged(web, "Clear", -9, "ham")
    close = judged(web, "Close", 2, "unsure")
    judged(web, "Provider", -12, "ham", action="provider")
    judged(web, "Fairly sure", 6, "spam")
    ann = web.visitor(ANN)
    assert listed(ann.get("/review")) == ["Provider", "Close", "Fairly sure", "Clear"]
    after = ann.submit("/correct", ham=close.id, back="review")
    assert listed(after) == ["Provider", "Fairly sure", "Clear"]
    assert "Too little was kept" in notice(after)


def test_a_message_is_explained_in_sentences_bars_and_words(web):
    entry = web.receive(ANN, subject="You won", text=SPAM, sender="win@lottery.example")
    text = web.visitor(ANN).get(f"/message/{entry.id}").text
    assert "This looked like spam" in text and "is like that of spam." in text
    assert '<rect width="100%"' in text and f"<bdi>{entry.words[0][0]}</bdi>" in text


def test_an_unscored_message_is_shown(web):
    entry = judged(web, "Odd", None, "unscored", reasons=[], words=[])
    ann = web.visitor(ANN)
    assert "Not checked" in ann.get("/").text
    assert "could not be checked" in ann.get(f"/message/{entry.id}").text


def test_not_spam_teaches_and_moves_and_undo_takes_both_back(web):
    entry, ann = web.receive(ANN, text=SPAM, file=".Junk"), web.visitor(ANN)
    web.start_watcher()
    done = ann.submit("/correct", ham=entry.id)
    assert "has learned from it. It was moved to the inbox." in notice(done)
    assert (verdict_now(web, entry), places(web.maildir(ANN))) == ("ham", (1, 0))
    assert listed(ann.get("/?verdict=corrected")) == ["Notes"]
    assert notice(ann.undo(done)) == "Undone. It was moved back."
    assert (verdict_now(web, entry), places(web.maildir(ANN))) == ("spam", (0, 1))
    assert web.history.entry(entry.id).taught is None
    assert "no longer" in notice(ann.undo(done))


def test_many_at_once_and_it_says_what_became_of_each(web):
    ids = [web.receive(ANN, file=folder).id for folder in ("", "", ".Junk", None)]
    web.start_watcher()
    ann = web.visitor(ANN)
    done = ann.submit("/correct", label="spam", id=ids)
    assert notice(done).startswith("Marked 4 messages as spam.")
    assert "2 were moved to Junk. 1 was in Junk already. 1 cannot be moved" in notice(done)
    assert places(web.maildir(ANN)) == (0, 3)
    ann.undo(done)
    assert places(web.maildir(ANN)) == (2, 1)


@pytest.mark.parametrize("label", ["ham", "spam"])
def test_undo_restores_the_lesson_that_stood_before(web, label):
    entry, ann = web.receive(ANN), web.visitor(ANN)
    web.teacher.teach(ANN, "ham", [web.raws[entry.id]])
    before = web.teacher.lesson_of(ANN, entry.identity), web.history.entry(entry.id)
    done = ann.submit("/correct", **{label: entry.id})
    assert web.teacher.label_of(ANN, entry.identity) == label
    ann.undo(done)
    assert (web.teacher.lesson_of(ANN, entry.identity), web.history.entry(entry.id)) == before


def test_undo_leaves_a_later_word_standing(web):
    entry, ann = web.receive(ANN), web.visitor(ANN)
    done = ann.submit("/correct", spam=entry.id)
    web.teacher.teach(ANN, "ham", [web.raws[entry.id]])
    assert "filed anew" in notice(ann.undo(done))
    assert web.teacher.label_of(ANN, entry.identity) == "ham"


def test_refused_mail_is_not_said_to_be_back(web):
    entry = judged(web, "Refused", 20, "spam", action="reject")
    assert "only the sender can" in notice(web.visitor(ANN).submit("/correct", ham=entry.id))


def test_a_rule_from_a_message_decides_and_can_be_changed_and_undone(web):
    entry, ann = web.receive(ANN), web.visitor(ANN)
    ann.submit("/rules", block=ann.field("block", ann.get(f"/message/{entry.id}")))
    assert verdict_now(web, entry) == "spam"
    assert "A rule still blocks tom@example.com." in notice(ann.submit("/correct", ham=entry.id))
    assert "was blocked by a rule" in ann.get(f"/message/{web.receive(ANN).id}").text
    assert "A rule blocks" in ann.get(f"/message/{entry.id}").text
    changed = ann.submit("/rules", allow="", pattern=" Tom <TOM@example.com> ")
    assert web.teacher.rules(ANN) == [("allow", "tom@example.com")]
    ann.undo(changed)
    assert web.teacher.rules(ANN) == [("block", "tom@example.com")]
    ann.submit("/rules", remove="tom@example.com")
    assert verdict_now(web, entry) == "ham"


def test_a_mistyped_rule_is_kept_in_its_field(web):
    page = web.visitor(ANN).submit("/rules", block="", pattern="two words")
    assert (page.status_code, web.teacher.rules(ANN)) == (400, [])
    assert 'value="two words"' in page.text and "Give one address" in page.text


def test_strictness_shows_what_would_change_and_is_saved(web):
    for subject, log_odds, verdict in ("a", -5, "ham"), ("b", 1, "unsure"), ("c", 3, "spam"):
        judged(web, subject, log_odds, verdict)
    wanted, ann = judged(web, "d", 0.2, "unsure"), web.visitor(ANN)
    ann.submit("/correct", ham=wanted.id)
    text = ann.get("/strictness").text
    assert re.findall(r"(\d+) marked as spam", text) == ["0", "0", "1", "2", "3"]
    assert text.count("It would mark 1 message that you want.") == 1
    saved = ann.submit("/strictness", threshold="0.7")
    assert web.teacher.threshold(ANN) == 0.7
    ann.undo(saved)
    assert web.teacher.threshold(ANN) is None


def test_the_overview_counts_mail_spam_and_corrections(web):
    entries = [web.receive(ANN), web.receive(ANN), web.receive(ANN, text=SPAM)]
    ann = web.visitor(ANN)
    ann.submit("/correct", spam=entries[0].id)
    assert re.findall(r"<dd>(\d+)</dd>", ann.get("/overview").text) == ["3", "1", "0", "1"]


def test_the_admin_sees_doctors_findings(web):
    assert "<b>Model:</b>" in web.visitor(ADMIN).get("/health").text


def test_a_broken_store_is_explained_to_the_admin_alone(web):
    ann, admin = web.visitor(ANN), web.visitor(ADMIN)
    Path(web.settings.state, database.FILE).write_bytes(b"not a database" * 100)
    seen = [(page.status_code, "damaged" in page.text) for page in (ann.get("/"), admin.get("/"))]
    assert seen == [(503, False), (503, True)]


def test_a_correction_counts_once_in_the_status(web):
    wrong, right, ann = web.receive(ANN, text=SPAM), web.receive(ANN), web.visitor(ANN)
    for entry in wrong, wrong, right:
        ann.submit("/correct", ham=entry.id)
    assert +activity.recent(web.settings.state) == {"corrected to ham": 1}


def test_a_name_is_no_rule(web):
    page = web.visitor(ANN).submit("/rules", allow="", pattern="Amazon")
    assert (page.status_code, web.teacher.rules(ANN)) == (400, [])
