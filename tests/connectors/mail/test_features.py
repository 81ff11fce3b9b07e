import base64
import quopri
import random

import orjson
import pytest

from billhook.connectors.mail import mime
from billhook.connectors.mail.features import mail_features
from billhook.core.classifier import Classifier
from tests.connectors.mail.samples import message, multipart

TEXTS = {
    "gb2312": ("免费领取大奖 立即点击", "明天下午开会讨论项目"),
    "koi8-r": ("Выиграйте приз бесплатно", "Завтра обсудим проект"),
    "windows-874": ("รับรางวัลฟรีทันที", "พรุ่งนี้ประชุมโครงการ"),
    "utf-8": ("claim your free prize now", "project meeting moved to tomorrow"),
}


def depth(part):
    return max((1 + depth(child) for child in part.children), default=0)


def encoded(text, charset, transfer="8bit", kind="plain"):
    data = text.encode(charset.replace("windows-", "cp"))
    encode = {"8bit": bytes, "base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
    head = f"Content-Type: text/{kind}; charset={charset}\nContent-Transfer-Encoding: {transfer} \n"
    subject = f"=?{charset}?b?{base64.b64encode(data).decode()}?="
    return message(subject, encode[transfer](data), headers=head)


@pytest.mark.parametrize(
    "header",
    [
        "Content-Type: text/plain; name*",
        "Content-Type: text/plain; name*0=a; name*=b",
        "Content-Type: text/plain; charset=invented",
        "Content-Type: text/plain; charset=undefined",
        "Content-Type: text/plain; charset=hex",
        "Content-Type: text/plain; charset*=undefined''x",
        "Content-Type: multipart/mixed; boundary=absent",
        "Content-Type: multipart/mixed",
        "To: (c):",
        "Reply-To: =?utf-8?q?a=0Ab?= <a@example.com>",
        "Cc: =?utf-8?b?a?= =?utf-7?q?+2D0-?=",
        "Cc: =?utf-7?q?+2D0-?=",
        "Message-ID: <[a@example.com]>",
    ],
)
def test_a_damaged_header_costs_neither_subject_nor_text(header):
    features = orjson.loads(orjson.dumps(mail_features(message(headers=header + "\n"))))
    assert (features["subject"], features["text"]) == ("Hello", "See you at noon")


@pytest.mark.parametrize("charset", TEXTS)
@pytest.mark.parametrize("transfer", ["8bit", "base64", "quoted-printable"])
@pytest.mark.parametrize("kind", ["plain", "html"])
def test_every_script_and_encoding_gives_its_text(charset, transfer, kind):
    text = TEXTS[charset][0]
    features = mail_features(encoded(text, charset, transfer, kind))
    assert features["subject"] == features["text"] == text


def test_a_header_in_raw_bytes_is_read_in_the_charset_of_the_body():
    raw = "Subject: Привет\nContent-Type: text/plain; charset=koi8-r\n\n".encode("koi8-r")
    assert mail_features(raw)["subject"] == "Привет"


def test_spam_is_caught_in_any_script_and_in_disguise():
    model, draw = Classifier(), random.Random(0)

    def noise(n):
        return " ".join("".join(draw.choices("abcdefghijklmnop", k=6)) for _ in range(n))

    def verdict(raw):
        return model.predict_one(mail_features(raw))

    for _ in range(40):
        for charset, texts in TEXTS.items():
            for text, label in zip(texts, ("spam", "ham"), strict=True):
                model.learn_one(mail_features(encoded(f"{text} {noise(3)}", charset)), label)
    for charset, texts in TEXTS.items():
        assert [verdict(encoded(x, charset, "base64", "html")) for x in texts] == ["spam", "ham"]
    spam = TEXTS["utf-8"][0]
    for disguise in ("\u200b".join(spam), spam.replace("e", "\u0435"), f"{spam} {noise(200)}"):
        assert verdict(encoded(disguise, "utf-8")) == "spam"


def test_the_html_that_a_reader_sees_beats_a_plain_decoy():
    html = "<style>p {}</style><![x]><p>pi<!-- a -->l<b>ls</b></p><a href='http://A.example/x'>go"
    features = mail_features(
        multipart("alternative", "\nnice", f"Content-Type: text/html\n\n{html}")
    )
    assert (features["text"], features["links"]) == ("pills go", ["a.example"])


def test_an_attachment_alone_gives_headers_and_its_name():
    head = "Content-Type: application/pdf\nContent-Disposition: inline; filename*=utf-8''%C3%A9.pdf"
    features = mail_features(multipart("mixed", f"{head}\n\n%PDF"))
    assert features["files"] == ["é.pdf"] and "application/pdf" in features["parts"]
    assert features["subject"] == "Hello" and "text" not in features


def test_verdicts_of_filters_and_mail_programs_are_ignored_unless_asked_for():
    verdicts = "X-Spam-Flag: YES\nX-Billhook: spam\nX-Gmail-Labels: Spam\nStatus: RO\n"
    marked = message("*****SPAM***** Hello", headers=verdicts)
    assert mail_features(marked) == mail_features(message())
    assert mail_features(marked, "X-Spam-Flag")["more"] == {"x-spam-flag": "YES"}


@pytest.mark.parametrize(
    "rest",
    [
        "Content-Type: message/rfc822\n\n" * 5_000,
        "Content-Type: multipart/mixed; boundary=b\n\n--b\n" * 5_000,
        "Content-Type: multipart/mixed; boundary=b\n\n" + "--b\n\nx\n" * 50_000,
        "Content-Type: text/html\n\n" + "<a <!-- <script " * 200_000,
        "Content-Type: text/html\n\n&#" + "9" * 10_000,
        'Content-Type: text/plain; a="' + ";" * 2**20,
        "Cc: " + "=?a?q?" * 2**18,
        "\n" + "x\n" * 2**23,
    ],
    ids=range(8),
)
def test_a_message_past_the_limits_is_read_up_to_them(rest):
    raw = f"Subject: Hello\n{rest}".encode()
    root, features = mime.parse(raw), mail_features(raw)
    assert len(list(root.walk())) <= mime.MAX_PARTS and depth(root) <= mime.MAX_NESTING
    assert features["subject"] == "Hello" and len(orjson.dumps(features)) < 20_000


def test_no_damage_makes_reading_fail():
    draw = random.Random(0)
    attached = "Content-Type: a/b; name*0*=utf-8''%41; name*1=b\n\nx"
    uuencoded = "Content-Transfer-Encoding: uue\n\nbegin 644 a\n#86)C\nend"
    inner = encoded("<p>Привет&#33;", "koi8-r", "base64", "html").decode()
    whole = multipart("mixed", attached, uuencoded, f"Content-Type: message/rfc822\n\n{inner}")
    for _ in range(1_500):
        raw = bytearray(whole)
        for _ in range(draw.randint(1, 12)):
            at = draw.randrange(25, len(raw))
            raw[at : at + draw.randint(0, 2)] = draw.choices(b"\0\xff\n\r *'\"=?;%<-/", k=1)
        assert orjson.loads(orjson.dumps(mail_features(bytes(raw))))["from"] == "ann@example.com"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("ISO-8859-6-I", "iso8859-6", "مرحبا"),
        ("x-sjis", "cp932", "①こんにちは"),
        ("windows-31j", "cp932", "こんにちは"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｺﾝﾆﾁﾊ"),
        ("x-gbk", "gb18030", "你好𠀀"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("iso-2022-kr", "iso2022_kr", "안녕"),
        ("x-mac-cyrillic", "mac-cyrillic", "Привет"),
        ("x-cp1251", "cp1251", "Привет"),
        ("koi8-u", "koi8-u", "Привіт"),
        ("ibm850", "cp850", "café"),
        ("unicode-1-1-utf-7", "utf-7", "Привет"),
        ("x-user-defined", "utf-8", "Привет"),
    ],
)
def test_the_names_that_mailers_write_for_character_sets_are_known(label, codec, text):
    data = base64.b64encode(text.encode(codec)).decode()
    head = f'Content-Type: text/plain; charset="{label}"\nContent-Transfer-Encoding: base64\n'
    features = mail_features(message(f"=?{label}?B?{data}?=", data, headers=head))
    assert features["subject"] == features["text"] == text


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("T25lIA==\ndHdvIA==\ndGhyZWU=", "One two three"),
        ("T25lIA==dHdv", "One two"),
        ("T25lIA==\nTo leave, write to us.", "One To leave, write to us."),
        ("T25lIA==\n\ndHdvIA==\n\n\nTo leave, write.", "One two To leave, write."),
        ("T25l\n____\nThe list", "One ____ The list"),
        ("T25l\n\nThe list", "One The list"),
        ("T2 5l\n!IHR3bw", "One two"),
        ("T25lI", "One"),
        ("T25l\n\n!" + "IG9u" * 19, "One" + " on" * 19),
    ],
)
def test_all_of_a_base64_body_is_read(body, text):
    raw = message(body=body, headers="Content-Transfer-Encoding: BASE64\n")
    assert mail_features(raw)["text"] == text


@pytest.mark.parametrize(
    "odd", ["no colon here", "Ünicode: a", "two words: a\n b", ": a", "From a"]
)
@pytest.mark.parametrize("place", range(4))
def test_an_odd_header_line_costs_only_itself(odd, place):
    lines = ["Subject : Hi", "Content-Type\t: text/html", "Content-Transfer-Encoding: base64"]
    if odd == "From a" or "\n" in odd:
        place = place or 1  # First of all, these are an envelope and the start of a text.
    part = "\n".join([*lines[:place], odd, *lines[place:], "", "PHA+T25l"])
    assert mail_features(part.encode())["subject"] == "Hi"
    for raw in (part.encode(), multipart("mixed", part)):
        assert mail_features(raw)["text"] == "One"


@pytest.mark.parametrize(
    "text", ["One", "One\ntwo\nNote: three\n\nfour", "http://a.example\nb\n\nc"]
)
def test_a_body_with_no_blank_line_before_it_is_still_text(text):
    for raw in (f"Subject: Hi\n{text}".encode(), multipart("mixed", text)):
        assert mail_features(raw)["text"] == " ".join(text.split())


@pytest.mark.parametrize(
    "tag",
    [
        "[SUSPECTED SPAM]",
        "[Possible Spam]:",
        "*** SPAM ***",
        "*****SPAM(7.2)*****",
        "[SPAM 12.5/5.0]",
        "{Spam?} {Disarmed}",
        "[!! SPAM]",
        "[Spam-Low]",
        "[Norton AntiSpam]",
        "[JUNK]",
        "[Bulk]",
        "[EXTERNAL] [PHISHING]",
        "***UNCHECKED***",
        "SPAM:",
    ],
)
def test_a_filters_tag_is_no_part_of_the_subject(tag):
    assert mail_features(message(f"{tag} Hello"))["subject"] == "Hello"


@pytest.mark.parametrize(
    "subject", ["[Spambayes] Hi", "[spam-talk] Hi", "Spam: a history", "[1] a"]
)
def test_a_senders_own_tag_stays(subject):
    assert mail_features(message(subject))["subject"] == subject


def test_text_after_a_large_attachment_is_read():
    attachment = "Content-Type: application/zip\n\n" + "AAAA\n" * 2**21
    assert mail_features(multipart("mixed", attachment, "\nSend money"))["text"] == "Send money"
