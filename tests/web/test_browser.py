"""The main journeys in a real browser, through `scripts/demo --web`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from milter.web.sessions import Sessions
from tests.support.programs import ROOT, need
from tests.web.serving import places

ALICE, BOB = "alice@example.org", "bob@example.org"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NAMELESS_CONTROLS = """[...document.querySelectorAll(
    "a, button:not([hidden]), input:not([type=hidden])"
)].filter((one) => !(one.ariaLabel || one.textContent.trim() || one.labels?.length)).length"""

expect.set_options(timeout=30_000)


class Demo:
    def __init__(self, output):
        self.links = re.findall(r"http://\S+", output)
        self.url = self.links[0].partition("/enter")[0]
        self.folder = Path(re.search(r"--config (\S+)", output)[1]).parent

    def places(self, user):
        return places(self.folder / "mail" / user / "Maildir")


@pytest.fixture(scope="module")
def demo():
    command = [sys.executable, ROOT / "scripts" / "demo.py", "--web"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = ""
            while "Ctrl-C" not in output:
                output += process.stdout.readline() or pytest.fail(f"the demo ended:\n{output}")
            yield (started := Demo(output))
        finally:
            process.terminate()
    assert not started.folder.exists()


@pytest.fixture(scope="module")
def browser():
    program = need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(demo, browser):
    """Opens the page as a user. The test fails if a script does, or if anything else is fetched."""
    faults = []

    def open_as(user, link=None, **options):
        page = browser.new_page(base_url=demo.url, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith(demo.url) or faults.append(one.url))
        page.goto(link or f"/enter?key={Sessions(str(demo.folder / 'state')).new_link(user)}")
        return page

    yield open_as
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.mark.parametrize("script", [True, False], ids=["with script", "without"])
def test_find_a_message_see_why_rescue_it_and_undo(demo, visit, script):
    page = visit(ALICE, demo.links[0] if script else None, java_script_enabled=script, **PHONE)
    inbox, junk = demo.places(ALICE)
    page.get_by_role("searchbox").fill("congratulations")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Prize Office").first.click()
    expect(page.get_by_role("heading", name="Signs of spam")).to_be_visible()
    page.get_by_role("button", name="Not spam").click()
    expect(page.locator(".notice")).to_contain_text("It was moved to the inbox.")
    assert demo.places(ALICE) == (inbox + 1, junk - 1)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", name="This looked like spam")).to_be_visible()
    assert demo.places(ALICE) == (inbox, junk)
    page.get_by_role("link", name="Back").click()
    expect(page.get_by_role("searchbox")).to_have_value("congratulations")


def test_mark_several_without_script(demo, visit):
    page, (inbox, junk) = visit(BOB, java_script_enabled=False, **PHONE), demo.places(BOB)
    page.get_by_role("link", name="Good", exact=True).click()
    page.wait_for_url("**/?verdict=ham")
    buttons = page.get_by_role("group", name="Mark the selected")
    expect(buttons).to_be_hidden()
    for box in page.get_by_label("Select", exact=True).all()[:2]:
        box.check()
    page.keyboard.press("Enter")  # which must not press the first row's button
    buttons.get_by_role("button", name="Spam", exact=True).click()
    expect(page.locator(".notice")).to_contain_text("Marked 2 messages as spam.")
    assert demo.places(BOB) == (inbox - 2, junk + 2)


def test_review_by_keyboard_keeps_the_place(visit):
    page = visit(BOB)
    page.goto("/review")
    rows = page.locator(".open")
    second, third = (rows.nth(place).get_attribute("href") for place in (1, 2))
    for key in "jjn":
        page.keyboard.press(key)
    expect(page.locator(".open:focus")).to_have_attribute("href", third)
    expect(page.locator("#news")).to_contain_text("Marked as not spam.")
    page.keyboard.press("u")
    expect(rows.nth(1)).to_have_attribute("href", second)
    page.get_by_label("Select all").check()
    expect(page.locator(".chosen")).to_contain_text("50 selected")


def test_block_a_sender_edit_the_rules_and_change_strictness(visit):
    page = visit(BOB, **PHONE)
    page.goto("/?q=outfitters")
    page.locator(".open").first.click()
    page.get_by_role("button", name="Block").click()
    expect(page.get_by_text("A rule blocks")).to_be_visible()
    page.get_by_role("link", name="Rules").click()
    page.get_by_label("Remove news@outfitters.example").click()
    expect(page.locator(".notice")).to_contain_text("Rule removed.")
    page.get_by_label("Address or domain").fill("not an address")
    page.get_by_role("button", name="Always allow").click()
    expect(page.get_by_role("alert")).to_contain_text("Give one address")
    page.get_by_role("link", name="Strictness").click()
    page.get_by_label("Very strict").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("label", has_text="In use")).to_contain_text("Very strict")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_every_page_fits_a_small_phone_and_names_its_controls(demo, visit):
    page = visit("", demo.links[2], **PHONE)
    for path in "", "review", "message/1", "rules", "strictness", "overview", "health", "nothing":
        page.goto(f"/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.evaluate(NAMELESS_CONTROLS) == 0, path
        expect(page.get_by_role("heading", level=1)).to_have_count(1)
