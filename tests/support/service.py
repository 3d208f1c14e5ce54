"""What the tests of the daemon share: small models, its web pages, and an account to run it as."""

import http.client
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from classifier.models.mail_model import MailModel
from tests.support import clients
from tests.support.programs import HAMWISE, ROOT, free_port, need_root

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}


def address():
    return f"127.0.0.1:{free_port()}"


def letter(number, words="The minutes of the meeting are attached."):
    return f"From: clerk@example.org\nSubject: Note {number}\n\n{words} {number}\n".encode()


def flat_model(path, log_odds):
    """Write a model that gives every message the same score."""
    model = MailModel.blank()
    model.bias = log_odds
    model.save(path)
    return str(path)


def score(milter, raw):
    with clients.Milter(milter) as client:
        return clients.probability(client.send(raw).added)


def get(metrics, path):
    with closing(http.client.HTTPConnection(metrics, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(metrics, name, **labels):
    """The sum of the samples that have this name and these labels."""
    families = text_string_to_metric_families(get(metrics, "/metrics")[1])
    samples = [s for family in families for s in family.samples if s.name == f"hamwise_{name}"]
    assert samples, f"no metric is named {name}"
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def unprivileged(folder):
    """Arguments for `daemon` that run it as nobody. `folder` must be open to all."""
    need_root()
    options = {**AS_NOBODY, "cwd": folder, "env": {"PATH": os.defpath, "HOME": str(folder)}}
    if _runs([HAMWISE, "--version"], options):
        return {"command": [HAMWISE], **options}
    # The environment's Python is in a closed home folder, so borrow the system's.
    paths = []
    for source in (ROOT, Path(sysconfig.get_path("purelib"))):
        if not _runs(["test", "-r", source], options):
            unused = shutil.ignore_patterns(".*", "scipy*", "sklearn", "matplotlib", "mypy*")
            source = shutil.copytree(source, folder / source.name, ignore=unused)
        paths.append(str(source))
    options["env"]["PYTHONPATH"] = os.pathsep.join(paths)
    python = "/usr/bin/python{}.{}".format(*sys.version_info)
    return {"command": [python, "-m", "hamwise"], **options}


def _runs(command, options):
    try:
        return subprocess.run(command, capture_output=True, **options).returncode == 0
    except PermissionError:
        return False
