"""The page's table of tenants. It is sorted and searched here, so that one page of rows is sent."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from billhook.connectors.state.log import now_ms
from billhook.daemon.daemon import Daemon
from billhook.daemon.http.bodies import json_response
from billhook.daemon.shards.standing import Standing
from billhook.daemon.tenants.health import RANKS

MAX_ROWS = 200

Column = Literal["tenant", "health", "error", "trend", "learned", "last_label_ms"]


def _greatest_first(value: float | None) -> float | None:
    return None if value is None else -value


_KEYS: dict[Column, Callable[[Standing], Any]] = {
    "tenant": lambda each: each.tenant.name,
    "health": lambda each: (RANKS[each.checks[0].state], -(each.signs.error or 0)),
    "error": lambda each: _greatest_first(each.signs.error),
    "trend": lambda each: _greatest_first(each.signs.trend),
    "learned": lambda each: -each.tenant.learned,
    "last_label_ms": lambda each: each.tenant.pace.last_ms or None,
}
"""Each puts first what most needs attention. Tenants for which it is None come last either way."""


def _ordered(standings: list[Standing], column: Column, reverse: bool) -> list[Standing]:
    key = _KEYS[column]
    standings.sort(key=_KEYS["tenant"])
    known = sorted((each for each in standings if key(each) is not None), key=key, reverse=reverse)
    return known + [each for each in standings if key(each) is None]


def add(router: APIRouter, daemon: Daemon) -> None:
    @router.get("/v1/overview", include_in_schema=False)
    def overview(
        sort: Column = "health",
        reverse: bool = False,
        search: str = "",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_ROWS)] = 50,
    ) -> Response:
        as_of_ms, wanted = now_ms(), search.strip().casefold()
        standings = list(daemon.shards.standings())
        matching = [each for each in standings if wanted in each.tenant.name.casefold()]
        offset = min(offset, max(0, len(matching) - 1) // limit * limit)  # Tenants may have gone.
        rows = _ordered(matching, sort, reverse)[offset : offset + limit]
        return json_response(
            {
                "as_of_ms": as_of_ms,
                "total": len(standings),
                "levels": Counter(each.checks[0].level for each in standings),
                "matching": len(matching),
                "offset": offset,
                "rows": [each.to_json() | {"title": each.checks[0].title} for each in rows],
            }
        )
