import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

from tests.support.corpora import MAIL, folders, message, texts
from tests.support.programs import ROOT, hamwise, need

HAM = b"Subject: Re: syntax workshop\n\nThanks, I think the second draft of the paper is fine.\n"
SPAM = b"Subject: FREE MONEY!!!\n\nClick here now to earn $$$ from home! Order today, 100% free!\n"


@pytest.fixture(scope="module")
def automark(tmp_path_factory):
    """Runs filter.py in a copy of the project, where numpy is the only package."""
    folder = tmp_path_factory.mktemp("automarker")
    for name in "classifier", "model":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "filter.py", folder)
    packages = tmp_path_factory.mktemp("packages")
    for path in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / path.name).symlink_to(path)

    def run(*arguments, cwd, python=sys.executable, **environment):
        command = [python, "-S", "-B", folder / "filter.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(packages)} | environment
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True)

    run.folder = folder
    return run


def test_it_prints_the_class_whatever_the_name_settings_and_lessons(automark, tmp_path):
    (tmp_path / "spam1.txt").write_bytes(HAM)
    (tmp_path / "ham1.txt").write_bytes(SPAM)
    hamwise("learn", tmp_path)
    Path(os.environ["HAMWISE_CONFIG"]).write_text("not TOML")
    for path, expected in ("spam1.txt", b"ham\n"), (tmp_path / "ham1.txt", b"spam\n"):
        done = automark(path, cwd=tmp_path)
        assert (done.returncode, done.stdout, done.stderr) == (0, expected, b"")


@pytest.mark.parametrize("arguments", [[], ["missing\nname"], ["."], ["a", "b"]])
def test_a_wrong_call_is_one_line_on_stderr(automark, tmp_path, arguments):
    done = automark(*arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert (done.stdout, done.stderr.count(b"\n")) == (b"", 1)


def old_python(name):
    """The program itself, since a version manager's stand-in may have nothing behind it."""
    asked = [need(name), "-c", "import sys; print(sys.executable)"]
    found = subprocess.run(asked, capture_output=True, text=True).stdout.strip()
    return found or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("name", ["python2.7", "python3.6", "python3.10", "without numpy"])
def test_an_unsuitable_python_hands_over_or_says_what_it_needs(automark, tmp_path, name):
    python = sys.executable if name == "without numpy" else old_python(name)
    (tmp_path / "a message").write_bytes(SPAM)
    for folder, target in ("old", f"{python} -S"), ("new", sys.executable):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "python3").write_text(f'#!/bin/sh\nexec {target} "$@"\n')
        (tmp_path / folder / "python3").chmod(0o755)
    options = {"cwd": tmp_path, "python": python, "PYTHONPATH": ""}
    done = automark("a message", PATH=f"{tmp_path}/old:{tmp_path}/new", **options)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"spam\n", b"")
    done = automark("a message", PATH=f"{tmp_path}/old", **options)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (69, b"", 1)
    assert b"Python 3.11 or later with numpy" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--preset", "textbook"]])
def test_it_uses_a_model_of_ones_own(automark, tmp_path, flags):
    upside_down = dict(zip(MAIL, reversed(MAIL.values()), strict=True))
    model = automark.folder / "model" / "hamwise.model"
    (tmp_path / "mail").write_bytes(message(MAIL["spam"]))
    try:
        hamwise("train", folders(tmp_path / "train", texts(upside_down)), "-o", model, *flags)
        assert automark("mail", cwd=tmp_path).stdout == b"ham\n"
    finally:
        shutil.copy(ROOT / "model" / "hamwise.model", model)
