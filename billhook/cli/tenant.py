"""`billhook tenant`: look after the tenants of a running daemon."""

import argparse
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from billhook.cli.flags import MODEL_FLAGS, add_flags, given
from billhook.cli.remote import add_url, ask
from billhook.errors import BillhookError

ACTIONS = {
    "list": "show every tenant",
    "versions": "show the versions that a tenant can be rolled back to",
    "freeze": "stop a tenant's learning; it goes on answering",
    "resume": "let a frozen tenant learn again",
    "held": "show the labels that came while a tenant was frozen",
    "learn-held": "learn those labels",
    "discard-held": "throw those labels away",
    "reports": "show the labels that one mailbox has given",
    "withdraw": "take those labels back",
    "erase": "remove the stored text of one record or one mailbox",
    "challenge": "start a second model, with the settings that the flags change",
    "compare": "show how that challenger is doing beside the tenant's model",
    "promote": "serve the challenger from now on; the old model stays as a version",
    "drop-challenger": "throw the challenger away",
    "rollback": "return a tenant to one of its versions",
    "delete": "remove a tenant's model, versions, kept records and dead letters, for good",
}
_DONE = {"freeze": "frozen", "resume": "resumed", "rollback": "rolled back", "delete": "deleted"}
_QUERY = ("tenant", "version", "id", "mailbox")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        if name != "list":
            action.add_argument("tenant", metavar="TENANT", help="its name, such as default")
        if name == "rollback":
            action.add_argument("version", type=int, metavar="VERSION", help="from `versions`")
        if name in ("reports", "withdraw"):
            action.add_argument("mailbox", metavar="MAILBOX", help="such as ann@example.com")
        if name == "challenge":
            add_flags(
                action, "settings to change; the rest stay as the tenant has them", MODEL_FLAGS
            )
        if name == "erase":
            which = action.add_mutually_exclusive_group(required=True)
            which.add_argument("--id", help="the record's id")
            which.add_argument("--mailbox", metavar="NAME", help="every record of this mailbox")
        add_url(action)


def execute(arguments: argparse.Namespace) -> int:
    query = {
        name: value for name in _QUERY if (value := getattr(arguments, name, None)) is not None
    }

    def call(method: str, path: str, body: Any = None) -> Any:
        return ask(arguments.url, method, f"/v1/{path}", params=query or None, json=body).json()

    # Names and labels are printed with repr, so that they cannot drive the terminal.
    match arguments.action:
        case "list":
            _show(
                "tenant learned version state error health",
                map(_tenant_row, call("GET", "models?digest=false")),
            )
        case "versions":
            _show("version learned stored error kept", map(_version_row, call("GET", "versions")))
        case "held":
            _show(
                "came id mailbox label record",
                (_label_row(each, "id", "mailbox", "label") for each in call("GET", "held")),
            )
            print(f"{call('GET', 'feedback')['held']:,} labels are held", file=sys.stderr)
        case "learn-held" | "discard-held":
            verb = arguments.action.removesuffix("-held")
            answer = call("POST", f"held/{verb}")
            _tell(f"The set of {answer['held']:,} held labels", f"{verb}ed", answer)
        case "reports":
            _show(
                "came id label answer record",
                (_label_row(each, "id", "label", "answer") for each in call("GET", "mailbox")),
            )
        case "challenge":
            answer = call("POST", "challenge", given(arguments, MODEL_FLAGS))
            _tell("The challenger", "started", answer)
        case "compare":
            return _compare(call("GET", "report")["challenger"])
        case "promote":
            _tell("The challenger", "promoted", call("POST", "promote"))
        case "drop-challenger":
            _tell("The challenger", "dropped", call("POST", "drop-challenger"))
        case "withdraw":
            if not (answer := call("POST", "mailbox/withdraw"))["found"]:
                raise BillhookError("the model held no label from that mailbox; check its name")
            _tell(f"Each of its {answer['found']:,} labels", "withdrawn", answer)
        case "erase":
            _tell("Any text stored for it", "erased", call("POST", "erase"))
        case _:
            answer, name = call("POST", arguments.action), repr(arguments.tenant)
            if not answer.get("had_model", True):
                print(f"Tenant {name} had no model; any records under that name are being removed")
                return 1
            _tell(f"Tenant {name}", _DONE[arguments.action], answer)
            if arguments.action == "resume" and (held := call("GET", "feedback")["held"]):
                print(f"{held:,} labels are still held; see learn-held and discard-held")
    return 0


def _compare(card: dict[str, Any] | None) -> int:
    if card is None:
        raise BillhookError("the tenant has no challenger; start one with `tenant challenge`")
    rows = [[e["setting"], repr(e["champion"]), repr(e["challenger"])] for e in card["changes"]]
    if card["margin"] is not None:
        rows.append(["error", *(f"{card[f'{e}_error']:.2%}" for e in ("champion", "challenger"))])
    _show("what champion challenger", rows)
    if card["margin"] is not None:
        difference, margin = 100 * card["difference"], 100 * card["margin"]
        print(f"Difference: {difference:+.2f} +/- {margin:.2f} points")
    note = f" ({card['note']})" if card["note"] else ""
    print(f"Verdict after {card['scored']:,} records: {card['verdict']}{note}")
    return 0


def _tell(what: str, done: str, answer: dict[str, Any]) -> None:
    pending = f"will be {done} when the learner reaches the order"
    print(what, f"is {done}" if answer["applied"] else pending)


def _show(header: str, rows: Iterable[Iterable[object]]) -> None:
    for row in (header.split(), *rows):
        print(*row, sep="\t")


def _time(timestamp_ms: int) -> str:
    return datetime.fromtimestamp(timestamp_ms // 1000, UTC).isoformat()


def _error(each: dict[str, Any]) -> str:
    return "unknown" if each["error"] is None else f"{each['error']:.1%}"


def _tenant_row(each: dict[str, Any]) -> list[object]:
    state = "frozen" if each["frozen"] else "learning"
    facts = each["learned"], each["version"], state, _error(each), each["health"]
    return [repr(each["tenant"]), *facts]


def _version_row(each: dict[str, Any]) -> list[object]:
    facts = _time(each["timestamp_ms"]), _error(each), ", ".join(each["kept_for"])
    return [each["version"], each["learned"], *facts]


def _label_row(each: dict[str, Any], *fields: str) -> list[object]:
    gist = {name: each["record"][name] for name in ("from", "subject") if name in each["record"]}
    shown = repr(gist or each["record"])[:100]
    return [_time(each["timestamp_ms"]), *(repr(each[name]) for name in fields), shown]
