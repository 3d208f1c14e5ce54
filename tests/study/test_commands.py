import csv
import json
import re
import smtplib
import subprocess
import sys

import pytest

from classifier import loading
from classifier.study import experiment, sweep, words
from tests.support.corpora import MAIL, folders, message, run, run_json, table, texts
from tests.support.daemon import daemon
from tests.support.programs import free_port, hamwise, need

HOSTILE = {"<script>a</script>": "=cmd() $\\bad$ @sum one", "b\x1b[31m 中": "+1 -2 <img/src=x> two"}


@pytest.fixture
def topics(tmp_path):
    return table(tmp_path / "topics.csv", texts(noise=0.35))


def test_mail_trains_the_filters_model_and_anything_else_a_vocabulary(tmp_path, capsys):
    mail, output = folders(tmp_path / "mail", texts(MAIL)), tmp_path / "model"
    late_third = folders(tmp_path / "three", [*texts(MAIL), ("work", "notes")])
    for arguments, kind, classes in [
        ([mail], "mail", 2),
        ([mail, "--learner", "weighted"], "mail", 2),
        ([mail, "--stem"], "text", 2),
        ([mail, "--labelled-fraction", 0.2, "--seed", 1], "text", 2),
        ([mail, "--unlabelled", late_third], "text", 2),
        ([table(tmp_path / "sms.csv", texts(MAIL))], "text", 2),
        ([late_third], "text", 3),
    ]:
        run(capsys, "train", *arguments, "--output", output)
        assert (loading.load(output).kind, len(loading.load(output).classes)) == (kind, classes)
        assert run_json(capsys, "evaluate", mail, "--model", output)["accuracy"] > 0.9
    assert output.stat().st_mode & 0o077 == 0


def test_a_topic_model_works_in_classify_explain_and_the_filter(tmp_path, topics):
    output, raw = tmp_path / "model", message("prune the rose hedge, then mulch the soil")
    hamwise("train", topics, "--output", output)
    (tmp_path / "mail").write_bytes(raw)
    (tmp_path / "config").write_text(f'model = "none"\ntopic_model = "{output}"\n')
    done = hamwise("classify", "-", "--model", output, "--json", stdin=raw)
    assert json.loads(done.stdout)["label"] == "garden"
    assert b"prune" in hamwise("explain", tmp_path / "mail", "--model", output).stdout
    tagged = hamwise("filter", "--config", tmp_path / "config", stdin=raw).stdout
    assert b"X-Hamwise-Topic: garden" in tagged


def test_the_daemon_serves_a_text_model(tmp_path):
    output, port, maildir = tmp_path / "model", free_port(), tmp_path / "Maildir"
    hamwise(
        "train", folders(tmp_path / "mail", texts(MAIL)), "--learner", "bernoulli", "-o", output
    )
    for name in "cur", "new", "tmp":
        (maildir / name).mkdir(parents=True)
    flags = "--model", output, "--smtp", f"127.0.0.1:{port}", "--relay", maildir
    with daemon(*flags), smtplib.SMTP("127.0.0.1", port, "client.example.org") as client:
        client.sendmail("a@example.org", "b@example.org", message(MAIL["spam"]).decode())
    (delivered,) = maildir.glob("**/new/*")
    assert b"X-Spam-Flag: YES" in delivered.read_bytes()


def test_a_kept_model_scores_as_the_same_fit_does_in_evaluate(tmp_path, capsys, topics):
    test, output = table(tmp_path / "test.csv", texts(seed=1)), tmp_path / "model"
    run(capsys, "train", topics, "--output", output)
    run(capsys, "evaluate", test, "--model", output, "--scores", tmp_path / "kept")
    run(capsys, "evaluate", topics, "--test", test, "--scores", tmp_path / "direct")
    kept, direct = ((tmp_path / name).read_text().splitlines() for name in ("kept", "direct"))
    for one, other in zip(map(json.loads, kept), map(json.loads, direct), strict=True):
        assert one["scores"] == pytest.approx(other["scores"], abs=1e-4)


def test_the_scores_file_is_in_input_order_and_agrees_with_the_figures(tmp_path, capsys):
    pairs, scores = texts(MAIL, noise=0.55), tmp_path / "scores"
    source = table(tmp_path / "sms.csv", pairs)
    figures = run_json(capsys, "evaluate", source, "--folds", 3, "--scores", scores)
    records = [json.loads(line) for line in scores.read_text().splitlines()]
    assert [one["true_label"] for one in records] == [label for label, _ in pairs]
    assert figures["accuracy"] == sum(one["correct"] for one in records) / len(pairs) < 1
    assert {"source", "label", "verdict", "probability", "log_odds"} < set(records[0])


def test_folds_on_several_cores_give_the_same_result(capsys, topics, monkeypatch):
    monkeypatch.setattr(experiment, "_WORTH_FORKING", 0)
    alone, shared = (
        run_json(capsys, "evaluate", topics, "--folds", 3, "--jobs", n) for n in (1, 2)
    )
    assert alone == shared


def test_overlap_with_training_is_reported(tmp_path, capsys):
    pairs, output = texts(MAIL), tmp_path / "model"
    train = folders(tmp_path / "train", pairs)
    test = folders(tmp_path / "test", pairs[:5] + texts(MAIL, 5, seed=1))
    copy = test / "ham" / "000"
    copy.write_bytes((b"Received: again\n" + copy.read_bytes()).replace(b"\n", b"\r\n"))
    run(capsys, "train", train, "--output", output)
    note = "5 of 15 test documents are also in training"
    assert note in run(capsys, "evaluate", test, "--model", output)
    assert note in run(capsys, "evaluate", train, "--test", test)
    assert "also in training" not in run(capsys, "evaluate", train, "--holdout", 0.2)


def test_row_filters_lines_and_relabelling(tmp_path, capsys):
    with (tmp_path / "years.csv").open("w") as file:
        rows = [(*pair, 2018 + (at >= 60)) for at, pair in enumerate(texts())]
        csv.writer(file).writerows([("label", "text", "year"), *rows])
    for where in [], ["--where", "year=2018"]:
        figures = run_json(capsys, "evaluate", file.name, *where, "--test-where", "year=2019")
        assert (figures["documents"], figures["also_in_training"]) == (30, 0)
    (lines := tmp_path / "lines").mkdir()
    for topic in "garden", "kitchen":
        (lines / f"{topic}.txt").write_text("\n".join(b for a, b in texts(seed=1) if a == topic))
    figures = run_json(capsys, "evaluate", lines, "--lines", "--test", file.name)
    assert figures["per_class"]["sailing"]["recall"] == 0  # a class that training lacked
    renames = "--relabel", "sailing=", "--relabel", "garden=yard"
    figures = run_json(capsys, "evaluate", lines, "--lines", "--test", file.name, *renames)
    assert figures["classes"] == ["kitchen", "yard"] and figures["accuracy"] > 0.9


def test_both_error_rates_on_a_maildir_and_nothing_changes(tmp_path, capsys):
    output, state = tmp_path / "model", tmp_path / "state"
    run(capsys, "train", folders(tmp_path / "train", texts(MAIL)), "--output", output)
    own = [*texts(MAIL, 9, seed=1, noise=0), ("ham", MAIL["spam"]), ("spam", MAIL["ham"])]
    maildir = folders(tmp_path / "Maildir", own, {"ham": "cur", "spam": ".Junk/cur"})
    (config := tmp_path / "config").write_text(f'model = "{output}"\nthreshold = 0.5\n')
    flags = "--config", config, "--state", state

    def snapshot():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = snapshot()
    printed = run(capsys, "evaluate", maildir, *flags)
    assert re.search(r"Ham flagged +10.00% \(1 of 10\).*\nSpam missed +10.00% \(1 of 10\)", printed)
    assert snapshot() == before
    hamwise("learn", maildir, *flags)
    taught = run_json(capsys, "evaluate", maildir, *flags)
    # The good mail that reads like spam is learned only on the user's word.
    assert (taught["errors"], taught["also_in_training"]) == (1, 19)
    hamwise("learn", "--ham", maildir, *flags)
    taught = run_json(capsys, "evaluate", maildir, *flags)
    assert (taught["errors"], taught["also_in_training"]) == (0, 20)


def test_replay_learns_as_it_goes(tmp_path, capsys):
    stream, scores = table(tmp_path / "stream.csv", texts(MAIL, 40)), tmp_path / "scores"
    run(capsys, "evaluate", stream, "--replay", "--model", "none", "--scores", scores)
    right = [json.loads(line)["correct"] for line in scores.read_text().splitlines()]
    assert not right[1] and sum(right[40:]) >= 36


def test_compare(capsys, topics):
    setups = "--learner", "majority", "--setup", "multinomial smoothing=0.5"
    (test,) = run_json(capsys, "compare", topics, *setups, "--folds", 5)["comparisons"]
    assert test["difference"] > 0.4 and test["mcnemar_p"] < 1e-6 and test["t_test_p"] < 0.01
    assert re.search(r"majority +weighted +\+", run(capsys, "compare", topics, "--holdout", 0.3))


def test_a_sweep_tokenises_once_and_chooses_without_the_test_set(
    tmp_path, capsys, topics, monkeypatch
):
    calls, tokenise = [], words.tokenise
    monkeypatch.setattr(words, "tokenise", lambda *a: calls.append(a) or tokenise(*a))
    wrong = [("garden", text) for label, text in texts(each=5, seed=1) if label != "garden"]
    flags = "--vary", "keep=1:64:x4", "--vary", "stem=none,english", "--plot", tmp_path / "a.svg"
    test = table(tmp_path / "test.csv", wrong)
    swept = run_json(capsys, "sweep", topics, "--learner", "multinomial", "--test", test, *flags)
    tokenised = [text for call in calls for text in call[0]]
    assert len(tokenised) == len(set(tokenised)) and len(swept["points"]) == 8
    assert swept["best"]["settings"]["keep"] == "64"
    assert swept["best"]["test_accuracy"] < max(one["test_accuracy"] for one in swept["points"])
    assert "stem=english test" in (tmp_path / "a.svg").read_text()


def test_repeated_strip_flags_add_up(tmp_path, capsys, topics):
    run(
        capsys, "train", topics, "--strip", "html", "--strip", "digits,quotes", "-o", tmp_path / "m"
    )
    assert loading.load(tmp_path / "m").setup.strip == ("digits", "html", "quotes")


def test_ranges():
    points = sweep.grid({}, ["labelled-fraction=0,0.1:0.3:0.1"])
    assert [point.setup.labelled_fraction for point in points] == [0, 0.1, 0.2, 0.3]


def test_inspect(tmp_path, capsys):
    source = table(tmp_path / "a.csv", [("ham", "a a b"), ("ham", "a"), ("spam", "b c c")])
    printed = run(capsys, "inspect", source, "--preset", "textbook", "--table", "-")
    assert list(csv.reader(printed.splitlines()[1:], quoting=csv.QUOTE_NONNUMERIC)) == [
        pytest.approx(row)
        for row in (
            [1, "a", 3, 4 / 7, 0, 1 / 6],
            [2, "b", 1, 2 / 7, 1, 2 / 6],
            [3, "c", 0, 1 / 7, 2, 3 / 6],
        )
    ]
    top = run_json(capsys, "inspect", source, "--preset", "textbook")["top"]
    assert (top["ham"][0][0], top["spam"][0][0]) == ("a", "c")
    run(capsys, "train", source, "--learner", "tree", "--output", tmp_path / "tree")
    assert re.search(
        r'"[ac]"\? \(3 documents\)\n +absent: =>', run(capsys, "inspect", tmp_path / "tree")
    )


def test_inspect_names_the_filters_words_from_mail(tmp_path, capsys):
    mail = folders(tmp_path / "mail", texts(MAIL))
    run(capsys, "train", mail, "--output", tmp_path / "model")
    top = run_json(capsys, "inspect", mail, "--model", tmp_path / "model")["top"]
    assert any(text.split()[-1] in MAIL["spam"].split() for text, _ in top["spam"])


def test_senders_text_stays_text(tmp_path, capsys):
    source = table(tmp_path / "a.csv", texts(HOSTILE, 8))
    cells = csv.reader(
        run(capsys, "inspect", source, "--preset", "textbook", "--table", "-").splitlines()
    )
    assert {row[1] for row in cells} >= {"'=cmd()", "'+1", "'-2", "'@sum"}
    assert "\x1b" not in run(capsys, "evaluate", source, "--folds", 2) + run(
        capsys, "inspect", source
    )
    run(capsys, "report", source, "--folds", 2, "--tokens", "whitespace", "--output", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<img/" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', page))
    text = subprocess.check_output([need("pdftotext"), tmp_path / "report.pdf", "-"], text=True)
    for expected in "1. Naive Bayes", "2. Feature", "3. Calibration", "McNemar", "$\\bad$":
        assert expected in text and expected in page


def test_plots_without_matplotlib_say_what_to_install(capsys, topics, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert ".[plots]" in run(capsys, "report", topics, code=69)


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("train one.csv --output m", 65, "one class only"),
        ("train one --output m", 65, "one class only"),
        ("train empty --output m", 65, "corpus is empty"),
        ("train loose --output m", 65, "has no label"),
        ("train topics.csv --output topics.csv", 64, "also a source"),
        ("train topics.csv --output m --label-column colour", 64, "no column 'colour'"),
        ("train topics.csv --output m --smoothing nan", 64, "smoothing takes a number"),
        ("train topics.csv --output m --learner svm", 64, "one of majority"),
        ("train topics.csv --output m --learner tree --labelled-fraction 0", 64, "only EM"),
        ("train topics.csv --output m --min-length 30", 65, "no words are left"),
        ("evaluate empty --model none", 65, "corpus is empty"),
        ("evaluate topics.csv --folds 91", 64, "more than the 90 documents"),
        ("evaluate topics.csv --folds 1", 64, "at least 2"),
        ("evaluate topics.csv --model none", 65, "the model sorts ham, spam"),
        ("evaluate topics.csv --replay --model none", 64, "needs ham and spam"),
        ("evaluate topics.csv --model m --folds 3", 64, "as it is"),
        ("compare topics.csv --learner tree", 64, "two different"),
        ("sweep topics.csv --vary colour=1,2", 64, "no setting is called"),
        ("sweep topics.csv --vary keep=0:10:x2", 64, "must rise"),
    ],
)
def test_mistakes_get_a_clear_error(tmp_path, capsys, monkeypatch, topics, line, code, says):
    monkeypatch.chdir(tmp_path)
    table(tmp_path / "one.csv", texts(MAIL)[::2])
    folders(tmp_path / "one", texts(MAIL)[::2])
    folders(tmp_path, [("loose", "text")])
    (tmp_path / "empty").mkdir()
    assert says in run(capsys, *line.split(), code=code)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("learner", ["weighted", "multinomial", "bernoulli", "softmax", "tree"])
@pytest.mark.parametrize("flags", ["", "--labelled-fraction 0.5"])
def test_the_smallest_corpus_trains(tmp_path, capsys, learner, flags):
    source = table(tmp_path / "a.csv", [("ham", "hello you"), ("spam", "buy now")])
    run(capsys, "train", source, "--learner", learner, *flags.split(), "-o", tmp_path / "m")
    figures = run_json(capsys, "evaluate", source, "--model", tmp_path / "m")
    assert figures["accuracy"] == 1
    empty = run_json(
        capsys, "evaluate", source, "--test", source, "--learner", learner, "--min-length", 30
    )
    assert empty["accuracy"] == 0.5
