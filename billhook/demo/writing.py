"""How one generated message is written. Nothing here knows whether it is spam."""

import re
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from random import Random

_WORDING = tomllib.loads((files("billhook.demo") / "data/wording.toml").read_text("utf-8"))
_SLOT = re.compile(r"{(\w+)}")
_SYLLABLES = [
    onset + vowel + coda
    for onset in ("b", "br", "d", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "v", "w")
    for vowel in "aeiou"
    for coda in ("", "l", "n", "r")
]
_KNOWN_NAMES = 20_000


def _lists(section: str) -> dict[str, list[str]]:
    return {
        name: [entry.replace("_", " ") for entry in entries.split()]
        for name, entries in _WORDING[section].items()
    }


_TOPICS = list(_lists("topics").values())
_THINGS = [thing for topic in _TOPICS for thing in topic]
_WORDS = _lists("words")
_SENTENCES: dict[str, list[str]] = _WORDING["sentences"]


@dataclass(frozen=True)
class Voice:
    """The habits of one correspondence: who writes, about what, and how insistently."""

    people: tuple[str, ...]
    domain: str
    things: tuple[str, ...]
    names: tuple[str, ...]
    pushy: float
    """The share of its sentences that ask or sell."""


def new_voice(rng: Random, pushy: float) -> Voice:
    main, side = rng.sample(_TOPICS, 2)
    return Voice(
        people=tuple(_coin(rng) for _ in range(8)),
        domain=new_domain(rng),
        things=(*rng.sample(main, 12), *rng.sample(side, 4)),
        names=tuple(_coin(rng) for _ in range(6)),
        pushy=pushy,
    )


def new_domain(rng: Random) -> str:
    return f"{_coin(rng).lower()}.example.{rng.choice(('com', 'org', 'net'))}"


def write(voice: Voice, rng: Random, reference: str) -> dict[str, str]:
    """Return the `from`, `subject` and `text` of one message, which ends with `reference`."""
    author = rng.choice(voice.people)
    # Much mail of either kind comes through a few big providers, whose names tell nothing.
    domain = voice.domain if rng.random() < 0.5 else f"mail{rng.randrange(5)}.example.com"
    body = " ".join(_sentence(_tone(voice, rng), voice, rng) for _ in range(rng.randint(2, 8)))
    greeting, farewell = rng.choice(_WORDS["greeting"]), rng.choice(_WORDS["farewell"])
    return {
        "from": f"{author.lower()}@{domain}",
        "subject": _sentence("subject", voice, rng),
        "text": f"{greeting} {_known(rng)},\n\n{body}\n\n{farewell},\n{author}\nRef {reference}",
    }


def _tone(voice: Voice, rng: Random) -> str:
    if rng.random() < voice.pushy:
        return "pushy"
    return "chatty" if rng.random() < 0.35 else "plain"


def _sentence(kind: str, voice: Voice, rng: Random) -> str:
    text = _SLOT.sub(lambda slot: _fill(slot[1], voice, rng), rng.choice(_SENTENCES[kind]))
    return text[0].upper() + text[1:]


def _fill(slot: str, voice: Voice, rng: Random) -> str:
    in_character = rng.random() < 0.75
    match slot:
        case "thing":
            return rng.choice(voice.things if in_character else _THINGS)
        case "name":
            return rng.choice(voice.names) if in_character else _known(rng)
        case "person":
            return rng.choice(voice.people) if in_character else _known(rng)
        case "number":
            return str(int(2 * 500 ** rng.random()))
        case "link":
            return f"https://{voice.domain if in_character else new_domain(rng)}/{_known(rng)}"
    return rng.choice(_WORDS[slot])


def _coin(rng: Random) -> str:
    return _spell(rng.randrange(len(_SYLLABLES) ** 2))


def _known(rng: Random) -> str:
    """A name that anyone may mention. A few are common and most are rare, as in Zipf's law."""
    return _spell(int(_KNOWN_NAMES ** rng.random()) * 7919 % len(_SYLLABLES) ** 2)


def _spell(number: int) -> str:
    first, second = divmod(number, len(_SYLLABLES))
    return (_SYLLABLES[first] + _SYLLABLES[second]).capitalize()
