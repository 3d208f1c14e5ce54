"""Every relative link in the Markdown files leads to a file, and to a heading if it names one."""

import re

import pytest

from tests.support.programs import ROOT

FOLDERS = [path for path in ROOT.iterdir() if path.is_dir() and path.name[0] != "."]
PAGES = sorted([*ROOT.glob("*.md"), *(page for top in FOLDERS for page in top.rglob("*.md"))])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `x.y` key\n[a](#the-xy-key) [b](a.md#gone) [c](b.md) [d](https://e)")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]
