import doctest
import json
import math
import os
import pty
import subprocess

import pytest

import hamwise as api
from classifier.scoring.verdict import judge
from hamwise.cli import COMMANDS, main
from tests.support.mail import message, write_corpus
from tests.support.programs import HAMWISE, hamwise


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), 600)


@pytest.fixture(scope="module")
def trained(index, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    hamwise("train", index, "--output", path)
    return path


def test_classify_keeps_the_order_and_scores_on_any_number_of_cores(index, trained):
    one, two = (hamwise("classify", index, "--model", trained, "--json", "--jobs", n) for n in "12")
    assert (one.stdout, one.stderr) == (two.stdout, b"")
    rows = [json.loads(line) for line in one.stdout.splitlines()]
    listed = [line.split() for line in index.read_text().splitlines()]
    assert [[row["label"], os.path.basename(row["source"])] for row in rows] == listed
    assert list(rows[0]) == ["source", "label", "verdict", "probability", "log_odds"]
    assert rows[0]["probability"] == pytest.approx(1 / (1 + math.exp(-rows[0]["log_odds"])))


def test_explain_adds_up_to_the_score_that_the_api_gives(trained):
    raw = message("spam", 999)
    result = json.loads(hamwise("explain", "-", "--model", trained, "--json", stdin=raw).stdout)
    loaded = api.load(trained)
    assert result["log_odds"] == loaded.classify(raw).log_odds
    assert sum(term["weight"] for term in result["evidence"]) == pytest.approx(result["log_odds"])
    assert result["evidence"] == [term._asdict() for term in loaded.explain(raw)]
    assert list(loaded.classify_all([raw] * 70)) == [loaded.classify(raw)] * 70


def test_a_senders_text_cannot_steer_the_terminal(tmp_path):
    path = tmp_path / "a\x1b[2J\nb"
    path.write_bytes("Subject: \x1b[2J\x9b\n\n\x1b]0;x\x07".encode())
    assert hamwise("classify", path).stdout.decode().endswith("a\\x1b[2J\\nb\n")
    shown = hamwise("explain", path, "--top", 999).stdout.decode()
    assert shown.replace("\n", "").isprintable()


def test_the_api_refuses_text_and_its_example_holds():
    with pytest.raises(TypeError, match="binary mode"):
        api.load().classify("Subject: x")
    assert doctest.testmod(api) == (0, 2)


@pytest.mark.parametrize(
    ("log_odds", "label", "verdict"),
    [(-5000, "ham", "ham"), (-0.01, "ham", "ham"), (0, "spam", "unsure"), (5000, "spam", "spam")],
)
def test_verdicts(log_odds, label, verdict):
    assert judge(log_odds)[:2] == (label, verdict)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], os.EX_USAGE),
        (["classify", "-", "--jobs", "0"], os.EX_USAGE),
        (["learn", "--spam", "--user", "", "-"], os.EX_USAGE),
        (["classify", "missing"], os.EX_NOINPUT),
        (["classify", "-", "--model", __file__], os.EX_DATAERR),
        (["classify", "-", "--config", __file__], os.EX_CONFIG),
    ],
)
def test_an_error_is_one_line_and_a_sysexits_code(arguments, code):
    done = hamwise(*arguments, code=code)
    assert (done.stdout, done.stderr.count(b"\n")) == (b"", 1)


def test_a_closed_pipe_is_quiet(index):
    done = subprocess.run(
        f"{HAMWISE} classify --json {index} | head -1", shell=True, capture_output=True
    )
    assert (done.stdout.count(b"\n"), done.stderr) == (1, b"")


def test_a_terminal_gets_a_progress_bar(index):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    command = [HAMWISE, "classify", index]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    assert b"Classifying" in os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: hamwise {command}")


def test_version_and_completion():
    assert hamwise("--version").stdout.decode() == f"hamwise {api.__version__}\n"
    script = hamwise("completion", "bash").stdout.decode()
    script += "\nCOMP_WORDS=(hamwise expl); COMP_CWORD=1; _shtab_hamwise; echo ${COMPREPLY[@]}"
    assert subprocess.check_output(["bash"], input=script, text=True) == "explain\n"


def test_a_state_folder_that_cannot_be_entered_is_reported(tmp_path, monkeypatch, capsys):
    (tmp_path / "mail").write_bytes(message("ham", 1))
    state = tmp_path / "state"
    state.mkdir()
    command = ["classify", str(tmp_path / "mail"), "--state", str(state)]
    assert (main(command), capsys.readouterr().err) == (0, "")
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # no mode keeps root out
    assert main(command) == 0
    assert f"lessons do not count: cannot enter {state}" in capsys.readouterr().err
