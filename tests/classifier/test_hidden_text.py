"""No markup may hide text from people and show it to the filter, or the other way round."""

import random
import tracemalloc

import pytest

from classifier.mail import cascade, markup
from classifier.mail.message import read
from tests.fuzz.words import CSS_WORDS, HTML_WORDS

PITCH = "claim your cash award today by sending us your bank details"
PADDING = "the minutes of the rehearsal are in the shared folder " * 3


def page(source):
    return read(b"Content-Type: text/html; charset=utf-8\n\n" + source.encode())


def styled(css):
    return f'<div style="{css}"><p>PAD</p></div>'


def sheet(css, element="<div class=k>PAD</div>"):
    return f"<style>{css}</style>{element}"


HIDING = [
    *map(
        styled,
        [
            "display:none",
            "DISPLAY : NONE !important;display:block",
            "display:none;display:nonsense",
            "dis\\70 lay:/**/none",
            "display&#58;none",
            "visibility:hidden",
            "content-visibility:hidden",
            "opacity:0.01",
            "filter:opacity(0)",
            "max-height:0",
            "height:1px;overflow:hidden",
            "width:0;overflow:hidden",
            "font-size:0",
            "font-size:.05em",
            "font:0/0 a",
            "font:bold 1px serif",
            "color:#fff",
            "color:snow",
            "color:rgb(254, 254, 254)",
            "color:hsl(0,0%,100%)",
            "color:rgba(0,0,0,0)",
            "color:transparent",
            "color:#123;background:url(a.png) #112234",
            "background-color:black",
            "-webkit-text-fill-color:#fff",
            "--c:#fff;color:var(--c)",
            "position:absolute;left:-9999px",
            "position:fixed;top:-100em",
            "margin:0 0 0 -5000px",
            "text-indent:-9999px",
            "position:absolute;clip:rect(0,0,0,0)",
            "clip-path:inset(100%)",
            "transform:scale(0)",
            "transform:translateX(-200vw)",
            "zoom:0.01",
        ],
    ),
    sheet(".k{display:none}"),
    sheet("/* } */ a, DIV.K { color : white }"),
    sheet("\\\\, .k{display:none}"),
    sheet("#k{font-size:0}", "<p id=k>PAD</p>"),
    sheet("div > b i{display:none}", "<div><b><u><i>PAD</i></u></b></div>"),
    sheet("[data-k]{display:none}", "<div data-k>PAD</div>"),
    sheet("[title='k k']{color:#fff}", "<div title='k k'>PAD</div>"),
    sheet("hr + div{display:none}", "<hr><div>PAD</div>"),
    sheet("@media screen and (min-width:1px){.k{display:none}}"),
    sheet("@supports (color:red){.k{display:none}}"),
    sheet(".k{display:none!important}", "<div class=k style=display:block>PAD</div>"),
    sheet(".k{display:none} div{display:block}"),
    sheet(".k{color:#036} .g{background:#036}", "<div class=g><b class=k>PAD</b></div>"),
    "<div class=k>PAD</div>" + "<i></i>" * 3000 + "<style>.k{display:none}</style>",
    sheet("a{color:#fff}", "<a href=x>PAD</a>"),
    sheet("td{background:#000}", "<table><tr><td bgcolor=white>PAD</table>"),
    "<div hidden>PAD</div>",
    "<h1 hidden=''>PAD</h1>",
    "<made-up style='display:none'>PAD</made-up>",
    "<template>PAD</template>",
    "<details>PAD</details>",
    "<title>PAD</title>",
    "<iframe>PAD</iframe>",
    "<font color=FFFFFF>PAD</font>",
    "<table bgcolor=black><tr><td>PAD</table>",
    '<i title="> PAD"></i>',
    "<i></i title='> PAD'>",
    "</body title='> PAD'>",
    '<div title=">" style="display:none">PAD</div>',
    '<div style="display:none" style="display:block">PAD</div>',
    '<div title=a\xa0style="" style="display:none">PAD</div>',
    "<div " + "a=b " * 100 + "hidden>PAD</div>",
    "<div hidden><table><tr><td></div>PAD</table></div>",
    "<span hidden><div></span>PAD</div></span>",
    "<form><div hidden></form>PAD</div>",
    "<span><button hidden></span>PAD</button>",
    "<td><div hidden></td>PAD</div>",
    "<p><font color=white></p>PAD</font>",
    "<div hidden></body></html>PAD</div>",
    "<div hidden>" + "<div>" * 500 + "</div>" * 500 + "PAD</div>",
    "<!--[if mso]>PAD<![endif]-->",
    "<table bgcolor='rgb(0,0,0)!' style='background:#fff;color:#fff'><tr><td>PAD</table>",
    "<style>:root{--c:#fff}</style><p style=color:var(--c)>PAD</p>",
    sheet(":root{--c:#fff}.k{color:var(--c)}"),
]


@pytest.mark.parametrize("trick", HIDING, ids=lambda trick: trick[:60])
def test_hidden_text_is_no_part_of_the_text(trick):
    assert page(trick.replace("PAD", PADDING) + PITCH).text == PITCH
    assert page(f"{PITCH} {trick.replace('PAD', PADDING * 200)}").text == PITCH


SHOWING = [
    '<div title="display:none">TEXT</div>',
    "<div title=' style=\"display:none\"'>TEXT</div>",
    '<div style="display:none;display:block">TEXT</div>',
    '<div style="" style="display:none">TEXT</div>',
    '<div style="x-display:none;border-color:#fff;height:0">TEXT</div>',
    '<div style="visibility:hidden"><p style="visibility:visible">TEXT</p></div>',
    '<div style="font-size:0"><p style="font-size:14px">TEXT</p></div>',
    '<div style="color:#fff"><p style="background:#036">TEXT</p></div>',
    '<div style="color:#fff"><a href="http://example.org">TEXT</a></div>',
    "<body bgcolor=black text=white>TEXT",
    '<img style="display:none">TEXT',
    "<font color='rgb(0,0,0);display:none'>TEXT",
    "<titles>TEXT",
    "<p hidden><p>TEXT",
    "<ul><li hidden><li>TEXT</ul>",
    "<table><tr><td hidden><td>TEXT</table>",
    "<table><tr><td><div hidden></td></tr></table>TEXT",
    "<td hidden>TEXT",
    "<font color=white><p></font>TEXT",
    '<i title="<!--"></i>TEXT<i title="-->"></i>',
    "<i title='>'></i><i ='>TEXT<i '>",
    "<!-->TEXT<!-- -->",
    "<textarea><!--</textarea>TEXT<!-- -->",
    "<!-- <style>p{display:none}</style> --><p>TEXT</p>",
    sheet(".k{display:block!important}", "<p class=k style=display:none>TEXT</p>"),
    sheet(".k{display:none}.k{display:block}", "<p class=k>TEXT</p>"),
    sheet("div p, p:hover, p::after{display:none}", "<p>TEXT</p>"),
    sheet("div > p{display:none}", "<div><b><p>TEXT</p></b></div>"),
    sheet("@media print{p{display:none}}", "<p>TEXT</p>"),
    sheet("@media (prefers-color-scheme:dark){p{color:#fff}}", "<p>TEXT</p>"),
    sheet("body{background:#111}", "<p style=color:#fff>TEXT</p>"),
]


@pytest.mark.parametrize("trick", SHOWING, ids=lambda trick: trick[:60])
def test_shown_text_cannot_be_made_to_look_hidden(trick):
    assert page(trick.replace("TEXT", PITCH)).text == PITCH


@pytest.mark.parametrize(
    "trick",
    [
        '<span style="max-height:0">TEXT</span>',  # which does nothing to an inline element
        '<p style="color:#fff;background:url(dark.png)">TEXT</p>',
        "<!--[if mso]><p>TEXT</p><![endif]-->",
        sheet(".k{display:none}@media (max-width:600px){.k{display:block}}", "<p class=k>TEXT</p>"),
    ],
)
def test_text_that_some_clients_show_is_judged_without_other_hidden_text(trick):
    message = page(f"<div hidden>{PADDING}</div>" + trick.replace("TEXT", PITCH))
    assert message.text == "" and PITCH in map(str.strip, message.attached)


@pytest.mark.parametrize(
    "trick",
    [
        sheet("@media (max-width:600px){.k{display:none}}"),
        *map(
            styled, ["mso-hide:all", "color:#ddd", "font-size:6px", "height:20px;overflow:hidden"]
        ),
    ],
)
def test_text_that_some_readers_miss_cannot_pay_for_the_rest(trick):
    message = page(trick.replace("PAD", PADDING) + PITCH)
    assert "minutes" in message.text and message.attached == (PITCH,)


def test_a_short_preview_line_is_no_rival():
    message = page(f"<div hidden>This week</div>{PADDING}")
    assert (message.hidden, message.attached) == ("This week", ())


def test_hidden_text_parts_words_only_if_it_takes_room():
    assert (
        page("ca<i style=font-size:0> </i>sh<font color=white>x</font>award").text == "cash award"
    )
    assert page("aw<div hidden>x</div>a<made-up>rd").text == "award"


def test_links_that_show_nothing_crowd_out_none():
    decoys = '<a href="http://a.example"></a><a hidden href="http://b.example">b</a>' * 50
    link = '<a class="x" href="&#104;ttp://c.example/?a=1&amp;copy=2">go</a>'
    assert page(decoys + link).links == [("http://c.example/?a=1&copy=2", "go")]


def test_text_past_the_limit_on_tags_is_a_rival():
    assert PITCH in page("<b>" * markup.MAX_TAGS + f"<i>{PITCH}").attached[0]


def test_a_sheet_too_costly_to_follow_lets_nothing_acquit():
    rules = "".join(f"p .r{n}{{color:#123}}" for n in range(1000))
    elements = "".join(f"<b class=r{n}></b>" for n in range(cascade.MAX_STEPS // 900))
    message = page(f"<style>{rules}</style><p>{elements}<i class=r0><b style=color:red>{PITCH}")
    assert message.text == "" and PITCH in message.attached[0]


def test_earlier_pages_do_not_change_how_one_is_read():
    def costly(prefix, count):
        elements = "".join(f"<b class={prefix}{n}></b>" for n in range(count))
        return page(f"<style>b{{color:#123}}</style>{elements}<b>{PITCH}</b>").text

    few, many = cascade.MAX_STEPS // 10, cascade.MAX_STEPS // 4
    assert [costly("a", count) for count in (few, many, many, few)] == [PITCH, "", "", PITCH]


def test_a_tag_is_not_taken_for_another_with_the_same_hash():
    narrow = "b\0 hidden "
    wide = narrow.encode().decode("utf-16-le")
    for _ in range(2):
        assert page(f"<{wide}>{PITCH}").text == PITCH
        assert page(f"<{narrow}>{PITCH}").text == ""


def test_a_variable_has_the_value_of_its_own_page():
    for colour, text in ("#fff", ""), ("#000", PITCH):
        source = f'<style>p{{--c:{colour}}}</style><p style="color:var(--c)">{PITCH}'
        assert page(source).text == text


def test_one_long_block_is_not_multiplied_by_its_selectors():
    css = "p:not(a)," * 2000 + "p{" + "color:#123;" * 2000 + "display:none}"
    tracemalloc.start()
    try:
        assert page(f"<style>{css}</style><p>{PADDING}</p>{PITCH}").text == PITCH
        assert tracemalloc.get_traced_memory()[1] < 100 * len(css)
    finally:
        tracemalloc.stop()


def test_no_mixture_of_markup_and_style_is_an_error():
    chance = random.Random(1)
    words = [*map(bytes.decode, CSS_WORDS + HTML_WORDS), *"0.-,;:(){}[]\\%'\"= é"]
    for _ in range(1000):
        css = "".join(chance.choices(words, k=chance.randrange(8)))
        message = page(f"a<style>{css}{{color:red}}p{{{css}}}</style><p style='{css}'>b<i {css}>")
        assert "a" in message.text + message.hidden
