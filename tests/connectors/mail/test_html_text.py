import random
import time
from timeit import timeit

import pytest

from billhook.connectors.mail.features import mail_features
from tests.connectors.mail.samples import message


def read(html):
    features = mail_features(message(body=html, headers="Content-Type: text/html\n"))
    return features.get("text", ""), features.get("hidden", [])


@pytest.mark.parametrize(
    ("style", "way"),
    [
        ("display:none", "display"),
        ("DISPLAY : /* a */ None !important; display: block", "display"),
        (r"displ\61 y&#58;none", "display"),
        ("visibility:hidden", "visibility"),
        ("opacity:0", "opacity"),
        ("opacity:2%", "opacity"),
        ("font-size:0", "font"),
        ("font-size:1pt", "font"),
        ("font-size:.05em", "font"),
        ("font:0/0 a", "font"),
        ("max-height:0;overflow:hidden", "size"),
        ("position:absolute;clip:rect(0,0,0,0)", "size"),
        ("transform:scale(0)", "size"),
        ("position:absolute;left:-9999px", "position"),
        ("text-indent:-100em", "position"),
        ("color:#FFF", "color"),
        ("color:rgb(250, 250, 250)", "color"),
        ("color:transparent", "color"),
        ("color:navy;background:#000080", "color"),
    ],
)
def test_a_style_hides_text_whether_it_is_inline_or_in_a_sheet(style, way):
    inner = "garden <div>club</div> minutes"
    assert read(f'Claim <div style="{style}">{inner}</div> it') == ("Claim it", [way])
    if "&" not in style:
        sheet = f"<style><!-- p, div.b {{ {style} }} --></style>"
        assert read(f"Claim <div class='a b'>{inner}</div> it{sheet}") == ("Claim it", [way])


@pytest.mark.parametrize(
    ("html", "way"),
    [
        ("Cla<span hidden>x</span>im it", "display"),
        ("Cla<div hidden>x</div>im it", "display"),
        ("Claim<template>x</template> it", "display"),
        (
            "<style>#a{display:none} .b{display:block}</style><i id=a class=b>x</i>Claim it",
            "display",
        ),
        ("Claim<font color=white>x</font>it", "color"),
        ("<body bgcolor=000000 text=white>Claim it<font color=black>x", "color"),
        ("<table bgcolor=red><form><tr><td>Claim it<td><font color=red>x</table>", "color"),
        ("<p hidden>x<p>Claim it", "display"),
        ("<ul><li hidden>x<ul><li>y</ul><li>Claim it", "display"),
        ("<table><tr><td hidden><b>x<td>Claim it", "display"),
        (f"<title>{'garden ' * 40}</title>Claim it", "title"),
    ],
)
def test_markup_hides_text_up_to_the_end_of_its_element(html, way):
    assert read(html) == ("Claim it", [way])


@pytest.mark.parametrize(
    "html",
    [
        '<td style="font-size:0"><div style="font-size:14px">Claim it</div>&nbsp;</td>',
        '<p style="font-size:0"><font size=2>Claim it',
        '<p style="visibility:hidden"><b style="visibility:visible">Claim it',
        '<p style="display:none;display:block">Claim it',
        '<p style="height:0">Claim it',
        '<p style="opacity:0.8;font-size:9px;color:#ccc;margin-left:-20px">Claim it',
        '<p title="display:none" data-hidden=1>Claim it',
        '<img style="display:none">Claim it',
        '<p style="color:#fff;background:#123">Claim it',
        '<p style="color:#fff;background:#fff url(a.png)">Claim it',
        '<p style="color:#fff;text-shadow:0 0 2px #000">Claim it',
        "<table background=a.png><tr><td><font color=white>Claim it",
        "<font color=white><a href=a>Claim it",
        "<body bgcolor=black><table bgcolor=white><tr><td>Claim it",
        "<table bgcolor=black><font color=black>Claim</font></table><table hidden>it</table>",
        "<body bgcolor=black><p><font color=white>Claim<p>it",
        "<td hidden>Claim it",
        "<style>@media print { p { display: none } }</style><p>Claim it",
        "<style media=print>p { display: none }</style><p>Claim it",
        "<style>p{display:none} @media (max-width:600px) {p{display:block}}</style><p>Claim it",
        "<style>td > .a { background: blue }</style><p class=a style='color:white'>Claim it",
        "<style>.a { display: none }</style><p class=a style='display:block'>Claim it",
        "<!-->Claim it",
        '<a title="> garden club">Claim it',
    ],
)
def test_text_that_a_reader_may_see_counts(html):
    assert read(html) == ("Claim it", [])


@pytest.mark.parametrize(
    "piece",
    ["<b>", "<p><b></i>", "<table><td></b>", '<a b="', "<a b=", "=", "<style>a{", "{", "[(", "a,"],
)
def test_time_is_in_proportion_to_the_page(piece):
    def seconds(count):
        many = piece * count
        styled = f"<style>{many}{{color:red}}</style><p style='color:{many}'>"
        pages = (many, styled, f"<a {many}")
        return timeit(lambda: list(map(read, pages)), timer=time.process_time, number=1)

    assert seconds(20_000) < 30 * seconds(2_000) + 0.05


def test_no_page_makes_reading_fail():
    pieces = (
        "<table> </table> <tr> <td> </td> </tr> <tbody> <p> </p> <a> <li> <style> </style> { } ; ' "
        "<b/style=' '> color: background: font: opacity: rgb( hsl( lab( ) 1e999 none % , . 0 -1 px "
        "\\41 &#1 99999 \0 é nan @media url( * # !"
    )
    draw = random.Random(0)
    for _ in range(2_000):
        assert read("Hi " + "".join(draw.choices(pieces.split(), k=30)))[0].startswith("Hi")
