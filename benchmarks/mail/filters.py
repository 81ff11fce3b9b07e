"""The filters that are compared. Each is a context that gives a fresh `mistakes.Filter`."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from billhook.connectors.records import Layout, write_record
from billhook.core.data.chunk import Past
from billhook.daemon.daemon import Daemon
from billhook.daemon.settings import load_settings
from tests.daemon.embedded import Client
from tests.faults.oracle import until

BOGOFILTER_CUTOFF, RSPAMD_CUTOFF = 0.6, 0.9

RSPAMD_CACHE = Path(__file__).parents[2] / ".cache" / "rspamd"
"""Its first start compiles patterns for a minute or more."""
RSPAMD_CONFIG = """
options {{ pidfile = "{0}/pid"; tempdir = "{0}"; filters = ""; dns {{ nameserver = ["127.0.0.1"]; }}
  url_tld = "/usr/share/rspamd/effective_tld_names.dat"; hs_cache_dir = "{1}";
  disable_hyperscan = true; disable_monitoring = true; }}
lang_detection {{ languages = "/usr/share/rspamd/languages"; }}
logging {{ type = "file"; filename = "{0}/log"; level = "error"; }}
actions {{ reject = 100; }}
worker "controller" {{ bind_socket = "{0}/socket mode=0600"; static_dir = "{0}"; }}
classifier "bayes" {{
  tokenizer {{ name = "osb"; }}
  cache {{ path = "{0}/cache.sqlite"; }}
  backend = "sqlite3"; min_tokens = 11; min_learns = 200;
  statfile {{ symbol = "BAYES_HAM"; spam = false; path = "{0}/ham.sqlite"; }}
  statfile {{ symbol = "BAYES_SPAM"; spam = true; path = "{0}/spam.sqlite"; }}
}}
"""


def _answer(chance, cutoff):
    return Past("spam" if chance >= cutoff else "ham", {"spam": chance})


class Served:
    """The daemon, through its HTTP routes. A report on a judged message is a label with its id."""

    def __init__(self, client):
        self.client = client

    def judge(self, records):
        asked = [write_record(each._replace(label=None), Layout()) for each in records]
        return [Past(each["label"], each["probabilities"]) for each in self.client.predict(asked)]

    def learn(self, records, answers):
        if any(answers):
            self.client.label([write_record(e._replace(features={}), Layout()) for e in records])
        else:
            self.client.learn([write_record(each, Layout()) for each in records])

    def reported_rate(self):
        return self.client.report()["budget"]["rate"]


@contextmanager
def billhook(corpus, **flags):
    with TemporaryDirectory() as state, Daemon(load_settings(flags | {"state": state})) as daemon:
        until(lambda: not daemon.problems(), 120, daemon.problems)
        yield Served(Client(daemon))


class Bogofilter:
    def __init__(self, raw, folder):
        self._raw, self._folder = raw, Path(folder)

    def _run(self, flag, records):
        paths = [self._folder / each.id for each in records]
        for path in paths:
            path.write_bytes(self._raw[int(path.name)])
        command = ["bogofilter", "-C", "-d", self._folder, "--db-transaction=no", flag, "-B"]
        done = subprocess.run([*command, *paths], capture_output=True, text=True)
        if done.returncode not in (0, 1, 2):
            raise SystemExit(f"bogofilter failed: {done.stderr}")
        return done.stdout.splitlines()

    def judge(self, records):
        scores = [float(line.split()[-1]) for line in self._run("-TT", records)]
        return [_answer(score, BOGOFILTER_CUTOFF) for score in scores]

    def learn(self, records, answers):
        for label, flag in (("ham", "-n"), ("spam", "-s")):
            if some := [each for each in records if each.label == label]:
                self._run(flag, some)


@contextmanager
def bogofilter(corpus):
    with TemporaryDirectory() as folder:
        yield Bogofilter(corpus.raw, folder)


class Rspamd:
    def __init__(self, raw, client):
        self._raw, self._client = raw, client

    def _post(self, path, record):
        return self._client.post(path, content=self._raw[int(record.id)])

    def judge(self, records):
        return [_answer(self._chance(each), RSPAMD_CUTOFF) for each in records]

    def _chance(self, record):
        symbols = self._post("/checkv2", record).json().get("symbols", {})
        for name, found in symbols.items():
            if name.startswith("BAYES_"):
                sureness = float(found["options"][0].removesuffix("%")) / 100
                return sureness if name == "BAYES_SPAM" else 1 - sureness
        return 0.5

    def learn(self, records, answers):
        for record in records:  # It refuses a repeat, and a message of too few words.
            self._post(f"/learn{record.label}", record)


@contextmanager
def rspamd(corpus):
    """Bayes alone, on a Unix socket, with no rule that could reach the network."""
    RSPAMD_CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        (config := Path(folder, "rspamd.conf")).write_text(
            RSPAMD_CONFIG.format(folder, RSPAMD_CACHE)
        )
        transport = httpx.HTTPTransport(uds=f"{folder}/socket")
        client = httpx.Client(transport=transport, base_url="http://localhost", timeout=60)

        def is_up():
            with suppress(httpx.TransportError):
                return client.get("/ping").is_success

        command = ["rspamd", "--no-fork", "--insecure", "--config", config]
        with client, subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                until(is_up, 300)
                yield Rspamd(corpus.raw, client)
            finally:
                server.terminate()
