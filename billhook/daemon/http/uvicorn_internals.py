"""All that billhook uses of uvicorn's private parts: a view of its connections."""

import time
from typing import Any

import uvicorn

from billhook.daemon.http.bodies import STALL_S
from billhook.private import require

_PROTOCOL = "uvicorn.protocols.http.httptools_impl"
require("uvicorn", "uvicorn:Server.main_loop", "on_tick")
require("uvicorn", f"{_PROTOCOL}:HttpToolsProtocol.shutdown", "cycle", "response_complete")
require("uvicorn", f"{_PROTOCOL}:HttpToolsProtocol.connection_made", "connections", "transport")

_TICKS_A_SECOND = 10


class Server(uvicorn.Server):
    """Drops a client that never ends its headers, or stops reading its answer."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._waits: dict[Any, tuple[tuple[Any, int], float]] = {}
        """For each connection that waits for its client: where it stands, and since when."""

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SECOND == 0:
            self._drop_stalled()
        return await super().on_tick(counter)

    def _drop_stalled(self) -> None:
        now, before, self._waits = time.monotonic(), self._waits, {}
        connections: list[Any] = list(self.server_state.connections)
        for each in connections:
            stand = each.cycle, each.transport.get_write_buffer_size()
            if stand[1] or each.cycle is None or each.cycle.response_complete:
                old_stand, since = before.get(each, (None, now))
                self._waits[each] = stand, since if stand == old_stand else now
                if now - self._waits[each][1] >= STALL_S:
                    each.transport.abort()
