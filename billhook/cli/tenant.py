"""`billhook tenant`: list, freeze, resume, roll back or delete the tenants of a running daemon."""

import argparse
from datetime import UTC, datetime

from billhook.cli.remote import add_url, ask

ACTIONS = {
    "list": "show every tenant",
    "versions": "show the versions that a tenant can be rolled back to",
    "freeze": "stop a tenant's learning; it goes on answering",
    "resume": "let a frozen tenant learn again",
    "rollback": "return a tenant to one of its versions",
    "delete": "remove a tenant's model, versions, kept records and dead letters, for good",
}
_DONE = {"freeze": "frozen", "resume": "resumed", "rollback": "rolled back", "delete": "deleted"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        if name != "list":
            action.add_argument("tenant", metavar="TENANT", help="its name, such as default")
        if name == "rollback":
            action.add_argument("version", type=int, metavar="VERSION", help="from `versions`")
        add_url(action)


def execute(arguments: argparse.Namespace) -> int:
    query = {
        name: value for name, value in vars(arguments).items() if name in ("tenant", "version")
    }
    if arguments.action == "list":
        print("tenant\tlearned\tversion\tstate")
        for each in ask(arguments.url, "GET", "/v1/models?digest=false").json():
            state = "frozen" if each["frozen"] else "learning"
            # repr, so that a name cannot drive the terminal.
            print(repr(each["tenant"]), each["learned"], each["version"], state, sep="\t")
        return 0
    if arguments.action == "versions":
        versions = ask(arguments.url, "GET", "/v1/versions", params=query).json()
        print("version\tlearned\tstored")
        for each in versions:
            stored = datetime.fromtimestamp(each["timestamp_ms"] // 1000, UTC).isoformat()
            print(each["version"], each["learned"], stored, sep="\t")
        return 0
    answer = ask(arguments.url, "POST", f"/v1/{arguments.action}", params=query).json()
    name, done = repr(arguments.tenant), _DONE[arguments.action]
    if not answer.get("had_model", True):
        print(f"Tenant {name} had no model; any records stored under that name are being removed")
        return 1
    pending = f"will be {done} when the learner reaches the order"
    print(f"Tenant {name} {f'is {done}' if answer['applied'] else pending}")
    return 0
