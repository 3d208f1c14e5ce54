"""An installed hamwise works away from the checkout, and the README's demo runs."""

import json
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import clients
from tests.support.daemon import daemon
from tests.support.programs import ROOT, need

SAMPLE = ROOT / "samples" / "spam-inheritance.eml"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("hamwise-*.whl"))


def git_url(folder):
    need("git")
    return f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else pytest.skip("not a git clone")


@pytest.mark.parametrize("origin", [wheel, git_url])
def test_an_install_classifies_and_serves(origin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create("env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/hamwise"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", origin(tmp_path))
    # The libraries are borrowed, to save a download. The link to the checkout does not follow.
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    where = "import classifier, milter; print(classifier.__file__); print(milter.__file__)"
    assert all(packages in Path(line).parents for line in run(python, "-c", where).splitlines())

    score = json.loads(run(command, "classify", "--json", SAMPLE))
    with (
        daemon("--smtp", "./door", "--relay", "Maildir", command=[command]),
        clients.Smtp("./door") as client,
    ):
        client.send(clients.crlf(SAMPLE.read_bytes()))
    [copy] = tmp_path.glob("Maildir/new/*")
    assert score["log_odds"] != 0, "the shipped model is blank"
    assert clients.probability(copy.read_bytes()) == pytest.approx(score["probability"], abs=1e-6)


def test_the_demo_shows_each_sample_tagged():
    shown = run(sys.executable, ROOT / "scripts" / "demo.py")
    samples = len(list(SAMPLE.parent.glob("*.eml")))
    assert shown.count("probability=") == shown.count("X-Spam-Status:") == samples
