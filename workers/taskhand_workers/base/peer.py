"""Two of our own processes that call each other's functions, over a socket."""

import asyncio
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, Self

from taskhand_workers.base import exceptions


class PeerGone(Exception):
    pass


class Peer:
    """`answer` is given the arguments of each `ask` from the other side. A cancellation crosses too."""

    def __init__(self, writer: asyncio.StreamWriter, answer: Callable[..., Awaitable[Any]]) -> None:
        self._writer, self._answer, self._numbers = writer, answer, count()
        self._asked: dict[int, asyncio.Future[bytes]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}
        self.listening: asyncio.Task[None]

    @classmethod
    async def over(cls, end: socket.socket, answer: Callable[..., Awaitable[Any]]) -> Self:
        reader, writer = await asyncio.open_connection(sock=end)
        peer = cls(writer, answer)
        peer.listening = asyncio.create_task(peer._listen(reader))
        return peer

    async def ask(self, *arguments: Any) -> Any:
        """Raises what the other side raised, or `PeerGone`."""
        if self.listening.done():
            raise PeerGone
        number, payload = next(self._numbers), pickle.dumps(arguments)
        self._asked[number] = asyncio.get_running_loop().create_future()
        self._send("ask", number, payload)
        try:
            return pickle.loads(await self._asked[number])
        except asyncio.CancelledError:
            self._send("cancel", number)
            raise
        finally:
            del self._asked[number]

    def _send(self, kind: str, number: int, payload: Any = None) -> None:
        if not self._writer.is_closing():
            frame = pickle.dumps((kind, number, payload))
            self._writer.writelines([len(frame).to_bytes(8), frame])

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(asyncio.IncompleteReadError, OSError):
                while size := int.from_bytes(await reader.readexactly(8)):
                    self._receive(*pickle.loads(await reader.readexactly(size)))
        finally:
            self._writer.close()
            for task in self._answering.values():
                task.cancel()
            for reply in self._asked.values():
                if not reply.done():
                    reply.set_exception(PeerGone())

    def _receive(self, kind: str, number: int, payload: Any) -> None:
        if kind == "ask":
            task = self._answering[number] = asyncio.create_task(self._reply(number, payload))
            task.add_done_callback(lambda _: self._answering.pop(number))
        elif kind == "cancel":
            if number in self._answering:
                self._answering[number].cancel()
        elif (reply := self._asked.get(number)) is not None and not reply.done():
            if kind == "value":
                reply.set_result(payload)
            elif kind == "error":
                reply.set_exception(exceptions.rebuild(payload))
            else:
                reply.cancel()

    async def _reply(self, number: int, payload: bytes) -> None:
        try:
            self._send("value", number, pickle.dumps(await self._answer(*pickle.loads(payload))))
        except Exception as error:
            self._send("error", number, exceptions.record(error))
        except asyncio.CancelledError:
            self._send("cancelled", number)
