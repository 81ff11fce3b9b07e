"""The files of deploy/mail, run by Postfix, spamass-milter and Dovecot in a folder of their own.

Only the paths and ports in those files are changed. What is written here stands for the mail
server that the manual's reader already has. It listens on loopback, and has no way to relay.
"""

import imaplib
import re
import shlex
import shutil
import smtplib
import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.broker import free_ports
from tests.faults.oracle import until
from tests.programs import ROOT, environment, get_json, needs, started

ANN, BOB = "ann@example.com", "bob@example.com"
PASSWORD = "only-for-this-test"
OUTSIDE = "127.0.0.2"
"""Loopback too, but not an address that the recipe exempts."""

POSTFIX = """\
compatibility_level = 3.6
queue_directory = {root}/queue
data_directory = {root}/data
maillog_file = /dev/stdout
myhostname = mail.example.com
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination =
alias_maps =
recipient_delimiter = +
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
lmtp_dns_support_level = disabled
default_transport = error
relay_transport = error
virtual_mailbox_domains = example.com
virtual_transport = lmtp:unix:{root}/dovecot/lmtp
"""
SERVICES = """\
127.0.0.1:{smtp} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
error unix - - n - - error
scache unix - - n - 1 scache
lmtp unix - - n - - lmtp
postlog unix-dgram n - n - 1 postlogd
"""
DOVECOT = """\
base_dir = {root}/dovecot
state_dir = {root}/dovecot-state
log_path = /dev/stderr
hostname = mail.example.com
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid=nobody gid=nogroup home={root}/homes/%u allow_all_users=yes
}}
namespace inbox {{
  inbox = yes
  mailbox Trash {{
    auto = create
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
}}
!include {root}/etc/dovecot.conf
"""


def accepts(family, address):
    with socket.socket(family) as probe:
        return probe.connect_ex(address) == 0


class MailServer:
    def __init__(self, root):
        self.root, self.log, self.etc = root, root / "log", root / "etc"
        self.http, self.spamd, self.smtp, self.imap = free_ports(4)
        self.url = f"http://127.0.0.1:{self.http}"
        self._install_recipe()
        names = vars(self) | {"password": PASSWORD}
        (root / "postfix").mkdir()
        recipe = (self.etc / "postfix.cf").read_text()
        (root / "postfix/main.cf").write_text(POSTFIX.format(**names) + recipe)
        (root / "postfix/master.cf").write_text(SERVICES.format(**names))
        (root / "dovecot.conf").write_text(DOVECOT.format(**names))
        owners = {"queue": "root", "queue/spamass": "postfix", "data": "postfix", "homes": "nobody"}
        for name, owner in owners.items():
            (root / name).mkdir()
            shutil.chown(root / name, owner)
        self._run("chmod", "-R", "a+rX", root)
        self._run(needs("postfix"), "-c", root / "postfix", "check")
        self._run(needs("sievec"), "-c", root / "dovecot.conf", self.etc / "sieve")

    def _install_recipe(self):
        changes = {
            "/etc/billhook": str(self.etc),
            "/var/lib/billhook": str(self.root / "state"),
            "/opt/billhook/bin/billhook": f"{sys.executable} -m billhook",
            "783": str(self.spamd),
            "8000": str(self.http),
        }
        pattern = rf"(?<!\w)(?:{'|'.join(changes)})\b"
        shutil.copytree(ROOT / "deploy/mail", self.etc)
        for path in filter(lambda each: each.is_file(), self.etc.rglob("*")):
            path.write_text(re.sub(pattern, lambda found: changes[found[0]], path.read_text()))

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _value_of(self, name, file):
        return re.search(rf'^{name}="?(.*?)"?$', (self.etc / file).read_text(), re.MULTILINE)[1]

    def until(self, check, timeout_s=30):
        return until(check, timeout_s, self.log.read_text)

    @contextmanager
    def _serving(self, command, is_ready, timeout_s=30, **options):
        """Postfix and Dovecot end their own children only if they are asked to stop."""
        with started(command, self.log, start_new_session=True, **options) as process:
            try:
                self.until(lambda: process.poll() is not None or is_ready(), timeout_s)
                assert process.poll() is None, self.log.read_text()
                yield process
            finally:
                process.terminate()
                process.wait(30)

    def billhook(self):
        command = shlex.split(self._value_of("ExecStart", "billhook.service"))
        options = {"env": environment(), "cwd": ROOT}
        return self._serving(command, lambda: get_json(f"{self.url}/readyz"), 180, **options)

    @contextmanager
    def milter(self):
        """It takes five seconds to stop when asked, so it is killed."""
        path = self.root / "queue/spamass/spamass.sock"
        options = self._value_of("OPTIONS", "spamass-milter").split()
        command = [needs("spamass-milter"), "-p", path, *options]
        with started(command, self.log, user="postfix") as process:
            self.until(lambda: accepts(socket.AF_UNIX, str(path)))
            yield process

    def postfix(self):
        asked = [needs("postconf"), "-c", self.root / "postfix", "-h", "daemon_directory"]
        master = subprocess.check_output(asked, text=True).strip() + "/master"
        command = [master, "-c", self.root / "postfix", "-d", "-s"]
        return self._serving(command, lambda: accepts(socket.AF_INET, ("127.0.0.1", self.smtp)))

    def dovecot(self):
        command = [needs("dovecot"), "-F", "-c", self.root / "dovecot.conf"]
        return self._serving(command, lambda: accepts(socket.AF_INET, ("127.0.0.1", self.imap)))

    def send(self, raw, *recipients):
        with smtplib.SMTP("127.0.0.1", self.smtp, "example.org", 30, (OUTSIDE, 0)) as client:
            client.sendmail("sender@example.org", recipients, raw.replace(b"\n", b"\r\n"))

    @contextmanager
    def logged_in(self, user):
        with imaplib.IMAP4("127.0.0.1", self.imap, timeout=30) as client:
            client.login(user, PASSWORD)
            yield Mailbox(client)

    def reports(self, user):
        """Return each of a mailbox's labels, beside the answer that its message was given."""
        found = get_json(f"{self.url}/v1/mailbox", mailbox=user)
        return {each["id"]: (each["label"], each["answer"]) for each in found}


class Mailbox:
    def __init__(self, client):
        self._client = client

    def find(self, text):
        """Return the folder and the bytes of the message with this text, and leave it selected."""
        for folder in ("INBOX", "Junk", "Trash"):
            self._client.select(folder)
            if number := self._client.uid("SEARCH", "UNDELETED", "BODY", text)[1][0]:
                self._number = number
                return folder, self._client.uid("FETCH", number, "BODY.PEEK[]")[1][0][1]
        return None

    def move(self, text, folder):
        assert self.find(text)
        assert self._client.uid("MOVE", self._number, folder)[0] == "OK"
        assert self.find(text)[0] == folder
