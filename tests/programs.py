"""Other programs that tests run: finding them, starting them and asking them over HTTP."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[1]


def needs(tool):
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def environment(**variables):
    """This process's variables, less any that are meant for the developer's own daemon."""
    return {k: v for k, v in os.environ.items() if not k.startswith("BILLHOOK_")} | variables


@contextmanager
def started(command, log, **options):
    """Run `command` for the length of the `with`, writing its output to the file `log`."""
    with open(log, "ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@cache
def _plain_http():
    """A new client would load every CA certificate, which takes longer than a poll's pause."""
    return httpx.Client(timeout=30, trust_env=False, headers={"Connection": "close"})


def get_json(url, **params):
    """Return None until the server answers with success."""
    try:
        response = _plain_http().get(url, params=params)
    except httpx.TransportError:
        return None
    return response.json() if response.is_success else None


def learned_at(url):
    return {each["tenant"]: each["learned"] for each in get_json(f"{url}/v1/models") or ()}
