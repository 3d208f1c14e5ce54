"""Mail built to be costly gets a verdict within a cap on memory and CPU time.

The caps are far above what linear work needs, and far below what quadratic work would.
"""

import resource
import subprocess
import sys

import pytest

from tests.support.programs import ROOT

SIZE = 25_000_000
HTML = b"Content-Type: text/html\n\n"
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"


def filled(start, piece, size=SIZE):
    return lambda: start + piece * (size // len(piece))


HOSTILE = {
    "one line": filled(b"", b"a"),
    "blank lines": filled(b"Subject: x\n", b"\n"),
    "headers": filled(b"", b"A: b\n"),
    "one header": filled(b"Subject: ", b"=?a?b?"),
    "folds": filled(b"From: a\n", b" <@.\n"),
    "parts": filled(MIXED, b"--b\n\nx\n"),
    "near boundaries": filled(MIXED, b"--bx", SIZE // 5),
    "nested messages": filled(b"", b"Content-Type: message/rfc822\n\n"),
    "nested parts": lambda: b"".join(
        b"Content-Type: multipart/mixed; boundary=%dx\n\n--%dx\n" % (n, n) for n in range(100_000)
    ),
    "parts with long heads": filled(MIXED, b"--b\n" + b"a:\n" * 60_000 + b"\n", SIZE // 2),
    "unclosed tags": filled(HTML, b"<a "),
    "unclosed comments": filled(HTML, b"<!--<style>", SIZE // 5),
    "links": filled(HTML + b"<a ", b"href="),
    "hidden": filled(HTML, b"<p style=display:none>"),
    "a tag never closed": lambda: HTML + b"<" + b"a" * (SIZE // 5) + b" display:none",
    "attributes": filled(HTML + b"<p ", b"a=b "),
    "rules": filled(HTML + b"<style>", b"p{color:red}", SIZE // 5),
    "selectors": lambda: HTML + b"<style>" + b"p," * (SIZE // 10) + b"p{color:red}</style><p>",
    "sheets": filled(HTML, b"<style>p{color:red}</style><p>", SIZE // 5),
    "classes, reopened": lambda: (
        b"%b<style>*{color:red}</style>%b<b class='%b'>%b"
        % (
            HTML,
            b"".join(b"<i style=color:#%06x>" % n for n in range(5000)),
            b" ".join(b"%x" % n for n in range(500_000)),
            b"</i>" * 5000,
        )
    ),
    "chunks": filled(b"Content-Transfer-Encoding: base64\n\n", b"AA=="),
    "entities": filled(HTML, b"&#9", SIZE // 5),
    "marks": filled(b"\na", "\u0301\u0316".encode()),
    "punycode": filled(b"Content-Type: text/plain; charset=punycode\n\n", b"a"),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize("name", HOSTILE)
def test_it_gets_a_verdict(name):
    command = [sys.executable, ROOT / "filter.py", "/dev/stdin"]
    done = subprocess.run(command, input=HOSTILE[name](), capture_output=True, preexec_fn=capped)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout in (b"ham\n", b"spam\n")
