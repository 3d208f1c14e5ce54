import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

from tests.support.programs import ROOT, hamwise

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

    def run(*arguments, cwd):
        command = [sys.executable, "-S", "-B", folder / "filter.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(packages)}
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True)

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
