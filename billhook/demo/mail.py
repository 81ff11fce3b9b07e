"""An endless, seeded stream of generated mail whose spam campaigns change.

Good mail comes from a slowly changing set of correspondences, some of them as pushy as spam. A
campaign imitates a few of the longest-running ones: it takes their people, topics and names, and
they fall almost silent. Words that meant good mail then mean spam, so a filter has to unlearn.
"""

from collections import deque
from dataclasses import replace
from random import Random

from billhook.demo.writing import Voice, new_domain, new_voice, write

SPAM_SHARE = 0.4
CORRESPONDENCES = 24
IMITATED = 6
"""Correspondences that one campaign imitates."""
CAMPAIGN_SHARES = (0.65, 0.25, 0.1)
"""How the live campaigns divide the spam, newest first."""
STRANGERS = 0.02
"""The share of either class that comes from someone who never writes again."""
STRAGGLERS = 0.01
"""The share of good mail that still comes from a correspondence under imitation."""
TURNOVER_RECORDS = 500
"""Records between new good correspondences, so that being new is no sign of spam."""


class MailStream:
    """Yields `{"from", "subject", "text", "label"}`, labelled "ham" or "spam", and never repeats.

    A campaign starts about every `campaign_records` records, or only on request if that is None.
    `start` resumes the stream at that record.

    >>> mail = MailStream(seed=1)
    >>> sorted(next(mail))
    ['from', 'label', 'subject', 'text']
    >>> next(mail) == next(MailStream(seed=1, start=1))
    True
    """

    def __init__(self, seed: int = 0, campaign_records: int | None = 5000, start: int = 0) -> None:
        self.position = start
        self._seed = seed
        self._campaign_records = campaign_records
        self._world = Random(f"world {seed}")
        self._good = deque(_good_voice(self._world) for _ in range(CORRESPONDENCES))
        self._imitated: list[Voice] = []
        self._campaigns: deque[list[Voice]] = deque(maxlen=len(CAMPAIGN_SHARES))
        self._requested = False
        self._next_turnover = TURNOVER_RECORDS
        self._next_campaign = 0.0
        for _ in CAMPAIGN_SHARES:
            self._launch(at=0)

    def start_campaign(self) -> None:
        """Start a new campaign with the next record. Safe to call from any thread."""
        self._requested = True

    def sample_text(self, rng: Random) -> str:
        """Write a message that the stream will never yield. Safe to call from any thread."""
        voices = self._campaigns[0] if rng.random() < 0.5 else self._good.copy()
        return " ".join(write(rng.choice(voices), rng, "")["text"].removesuffix("Ref ").split())

    def __iter__(self) -> MailStream:
        return self

    def __next__(self) -> dict[str, str]:
        self._catch_up()
        # Each record has its own generator, so that `start` need not write the earlier ones.
        rng = Random(f"record {self._seed} {self.position}")
        label = "spam" if rng.random() < SPAM_SHARE else "ham"
        voice = self._spammer(rng) if label == "spam" else self._correspondent(rng)
        # An odd multiplier permutes the positions: references never repeat and show no order.
        reference = f"{(self.position + 1) * 0x9E3779B97F4B % 2**48:012x}"
        self.position += 1
        return write(voice, rng, reference) | {"label": label}

    def _catch_up(self) -> None:
        while min(self._next_turnover, self._next_campaign) <= self.position:
            if self._next_turnover <= self._next_campaign:
                self._retire_oldest()
                self._next_turnover += TURNOVER_RECORDS
            else:
                self._launch(at=int(self._next_campaign))
        if self._requested:
            self._requested = False
            self._launch(at=self.position)

    def _retire_oldest(self) -> Voice:
        self._good.append(_good_voice(self._world))
        return self._good.popleft()

    def _launch(self, at: int) -> None:
        self._imitated = [self._retire_oldest() for _ in range(IMITATED)]
        self._campaigns.appendleft([_imitate(voice, self._world) for voice in self._imitated])
        records = self._campaign_records or float("inf")
        self._next_campaign = at + 1 + records * self._world.uniform(0.7, 1.3)

    def _spammer(self, rng: Random) -> Voice:
        if rng.random() < STRANGERS:
            return new_voice(rng, pushy=rng.uniform(0.3, 0.9))
        return rng.choice(rng.choices(self._campaigns, CAMPAIGN_SHARES)[0])

    def _correspondent(self, rng: Random) -> Voice:
        draw = rng.random()
        if draw < STRANGERS:
            return _good_voice(rng)
        return rng.choice(self._imitated if draw < STRANGERS + STRAGGLERS else self._good)


def _good_voice(rng: Random) -> Voice:
    is_newsletter = rng.random() < 0.2
    return new_voice(rng, pushy=rng.uniform(0.3, 0.6) if is_newsletter else rng.uniform(0, 0.15))


def _imitate(voice: Voice, rng: Random) -> Voice:
    domain = voice.domain if rng.random() < 0.5 else new_domain(rng)
    return replace(voice, domain=domain, pushy=rng.uniform(0.25, 0.65))
