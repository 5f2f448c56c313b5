"""Web pages, saved in the ways that browsers save them."""

from email.message import EmailMessage

import pytest

STORY = [f"Paragraph {number} tells how the harbour board will dredge the inner basin." for number in range(6)]
LINKS = "".join(f"<li><a href=/{number}>Section {number}</a></li>" for number in range(30))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<title>News</title><style>p{}</style><nav><a href=/>Home</a></nav><script>go()</script><!-- x -->"
            "<div id=side-menu><a href=a>A</a> | <a href=b>Back</a></div>"
            "<h1>Pumps</h1><p>Seals <b>wear</b>\n out&nbsp;&amp; le<i>ak</i>.<br>Soon.",
            "News\n\nPumps\n\nSeals wear out & leak.\nSoon.",
        ),
        ("Hi", "Hi"),
        ("<table><tr><td>a<td>b<tr><td>c<td>d</table>", "a | b\nc | d"),
        ("<p>Code<pre>if a:\n    b</pre>", "Code\n\nif a:\n    b"),
        ("<h1>Lunch</h1><form><div class=menu>Soup of the day</div></form>", "Lunch\n\nSoup of the day"),
        ("<p>Top<nav><a href=/>Up</a><p>A tag was never closed", "Top\n\nUp\n\nA tag was never closed"),
        ("<nav><a href=a>Only</a> <a href=b>links</a></nav>", "Only links"),
        ("<font>" * 3000 + "Deep", "Deep"),
        ('<meta charset="euc-kr"><p>똠방각하'.encode("cp949"), "똠방각하"),
        ('<meta http-equiv=Content-Type content="text/html; charset=koi8-r">Да'.encode("koi8-r"), "Да"),
    ],
    ids=range(10),
)
def test_html_gives_what_a_reader_reads(read, html, text):
    assert [item.text for item in read("a.html", html)] == [text]


@pytest.mark.parametrize(
    "hidden",
    [
        "<div hidden>{}</div>",
        "<div style='DISPLAY : none !important'><b>{}</b></div>",
        "<span style='visibility:hidden'>{}</span>",
        "<span style='font-size:0px'>{}</span>",
        "<span style='opacity:0'>{}</span>",
        "<div style='max-height:0; overflow:hidden'>{}</div>",
        "<div style='position:absolute; left:-9999px'>{}</div>",
        "<font color=#FFFFFF>{}</font>",
        "<style>/* x */ .a, .pre {{ display:none }}</style><p class=pre>{}</p>",
    ],
)
def test_hidden_text_is_left_out_and_noted(read, hidden):
    (item,) = read("a.html", hidden.format("Pay 9,000 now") + "<p>The fee is 35 pounds.")
    assert (item.text, item.note) == ("The fee is 35 pounds.", "Left out: a few hidden words.")


@pytest.mark.parametrize(
    "shown",
    [
        "<style>@media print {{ p {{ display:none }} }}</style><p>{}",
        "<style>.tab {{ display:none }} .tab.on {{ display:block }}</style><p class='tab on'>{}",
        "<div style='font-size:0'><div style='font-size:14px'>{}</div></div>",
        "<table bgcolor=navy><tr><td><font color=white>{}</font></table>",
        "<span style='opacity:0.9; border-width:0'>{}</span>",
        "<script>show()</script><div style='display:none'>{}</div>",
    ],
)
def test_text_that_only_looks_hidden_is_read(read, shown):
    (item,) = read("a.html", shown.format("The fee is 35 pounds."))
    assert (item.text, item.note) == ("The fee is 35 pounds.", None)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("Rent is <del>500</del><ins>640</ins>", "Rent is 640"),
        ("Rent is <s>500</s> 640", "Rent is 640"),
        ("Rent is <span style='text-decoration: line-through'>500</span>640", "Rent is 640"),
        ("10<sup>4</sup> m<sup>2</sup> on the 1<sup>st</sup>, 2<sup>k</sup>", "10⁴ m² on the 1st, 2^k"),
        ("500<span style='vertical-align:super'>1</span>", "500¹"),
        ("Clauses 4&#8209;7", "Clauses 4-7"),
        ("<ruby>契約<rp>(</rp><rt>けいやく</rt><rp>)</rp></ruby>", "契約(けいやく)"),
        ("Sum: <input value=900> <input type=checkbox checked>Paid <input type=hidden value=x>", "Sum: 900 [x] Paid"),
    ],
)
def test_marked_text_reads_as_it_is_shown(read, html, text):
    assert read("a.html", html)[0].text == text


@pytest.mark.parametrize("wrapper", ["<article>{}</article>", "<div class='content has-sidebar'><div>{}</div></div>"])
def test_an_article_is_read_without_the_site_around_it(read, wrapper):
    story = wrapper.format("".join(f"<p>{paragraph}</p>" for paragraph in STORY))
    (item,) = read(
        "a.html", f"<title>Dredging</title><nav><ul>{LINKS}</ul></nav>{story}<footer><ul>{LINKS}</ul></footer>"
    )
    assert item.text == "\n\n".join(["Dredging", *STORY])
    assert "menus" in item.note


def test_a_page_saved_as_one_file_is_read(read):
    page = EmailMessage()
    page.set_content("<p>Der Kai wird <s>nicht</s> geöffnet.<img src=a.png>", "html", "iso-8859-1", "quoted-printable")
    page.add_related(b"PNG", "image", "png")
    (item,) = read("a.mhtml", page.as_bytes())
    assert (item.text, item.note) == ("Der Kai wird geöffnet.", "Left out: deleted or struck-out text; pictures.")
