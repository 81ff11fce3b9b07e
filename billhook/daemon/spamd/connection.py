"""Reads one client's request and writes its reply, within limits on size and on silence."""

import asyncio
import io
import os
import socket
import time
import zlib
from collections.abc import AsyncIterator, Callable

from billhook.daemon.spamd.protocol import (
    WITHOUT_MESSAGE,
    Refusal,
    Request,
    read_header,
    read_request_line,
)

MAX_HEAD_BYTES = 16 * 1024
IDLE_S = 30.0
PIECE_BYTES = 128 * 1024


class Connection:
    """Its methods raise `Refusal`, or `OSError` if the client has gone or stalled.

    `on_growth` is told how many more bytes are held, each time that there are more.
    """

    def __init__(
        self, client: socket.socket, max_request_mb: int, on_growth: Callable[[int], None]
    ) -> None:
        self.held_bytes = 0
        self.heard_at = time.monotonic()
        self._client, self._max_mb, self._on_growth = client, max_request_mb, on_growth
        self._loop = asyncio.get_running_loop()
        self._unread, self._head_bytes = b"", 0

    async def read_request(self) -> Request:
        request = read_request_line(await self._read_line())
        # Before version 1.5, these end at their first line.
        while request.command not in WITHOUT_MESSAGE and (line := await self._read_line()):
            name, value = read_header(line)
            request.headers[name] = value
        return request

    async def _read_line(self) -> bytes:
        room = MAX_HEAD_BYTES - self._head_bytes
        while (end := self._unread.find(b"\n", 0, room)) < 0:
            if len(self._unread) >= room:
                raise Refusal(f"the request's headers are longer than {MAX_HEAD_BYTES:,} bytes")
            if not (piece := await self._receive()):
                raise ConnectionAbortedError
            self._unread += piece
        line, self._unread = self._unread[:end], self._unread[end + 1 :]
        self._head_bytes += end + 1
        return line.removesuffix(b"\r")

    async def read_message(self, request: Request) -> bytes:
        inflater = zlib.decompressobj() if request.is_compressed else None
        message = io.BytesIO()
        try:
            async for piece in self._pieces(request.length):
                if inflater:
                    piece = inflater.decompress(piece, self._max_mb * 2**20 - self.held_bytes + 1)
                self._check_size(self.held_bytes + len(piece))
                self.held_bytes += len(piece)
                self._on_growth(len(piece))
                message.write(piece)
                if inflater and inflater.eof:
                    break
        except zlib.error:
            raise Refusal("the message is not in zlib's format") from None
        if inflater and not inflater.eof:
            raise Refusal("the compressed message is cut short")
        return message.getvalue()

    async def _pieces(self, length: int | None) -> AsyncIterator[bytes]:
        self._check_size(length or 0)
        size = 0
        while length is None or size < length:
            piece, self._unread = self._unread or await self._receive(), b""
            if not piece:
                if length is None:
                    return
                raise Refusal("the message is shorter than Content-length")
            if length is not None:
                piece, self._unread = piece[: length - size], piece[length - size :]
            size += len(piece)
            self._check_size(size)
            # PROCESS would return the message without its end.
            if self._unread.strip():
                raise Refusal("the message is longer than Content-length")
            yield piece

    def _check_size(self, size: int) -> None:
        if size > self._max_mb * 2**20:
            why = f"the message is larger than max_request_mb={self._max_mb}"
            raise Refusal(why, os.EX_DATAERR)

    async def write(self, *parts: bytes) -> None:
        for part in parts:
            for start in range(0, len(part), PIECE_BYTES):
                piece = memoryview(part)[start : start + PIECE_BYTES]
                async with asyncio.timeout(IDLE_S):
                    await self._loop.sock_sendall(self._client, piece)
                self.heard_at = time.monotonic()

    async def finish(self) -> None:
        """Let the client close first. Closing on unread bytes could cost it the reply."""
        self._client.shutdown(socket.SHUT_WR)
        while await self._receive():
            await asyncio.sleep(0)  # A fast sender never makes `_receive` wait.

    async def _receive(self) -> bytes:
        async with asyncio.timeout(IDLE_S):
            piece = await self._loop.sock_recv(self._client, PIECE_BYTES)
        self.heard_at = time.monotonic()
        return piece
