"""How uvicorn's processes stop, alone or under a supervisor: on a signal, or because they cannot start."""

import asyncio
import socket
import time

from uvicorn import Config, Server
from uvicorn.supervisors import Multiprocess

from jmllc.api.runtime.listener import ignore_new_connections


class LoneWorker(Server):
    def __init__(self, config: Config, listener: socket.socket, drain_seconds: int) -> None:
        super().__init__(config)
        self.listener, self.drain_seconds = listener, drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(self.drain_seconds, ignore_new_connections, self.listener)
        await super().shutdown(sockets)


class Supervisor(Multiprocess):
    def __init__(self, config: Config, listeners: list[socket.socket], drain_seconds: int) -> None:
        super().__init__(config, listeners)
        self.listeners, self.drain_seconds = listeners, drain_seconds
        self.deaths = 0  # since any worker was last seen serving

    @property
    def gave_up(self) -> bool:
        return self.deaths > self.processes_num

    def keep_subprocess_alive(self) -> None:
        before = set(self.processes)
        super().keep_subprocess_alive()
        serving = any(process.is_ready(timeout=1) for process in before.intersection(self.processes))
        self.deaths = 0 if serving else self.deaths + len(before.difference(self.processes))
        if self.gave_up:
            self.should_exit.set()

    def terminate_all(self) -> None:
        super().terminate_all()
        time.sleep(0 if self.gave_up else self.drain_seconds)
        ignore_new_connections(self.listeners[0])
        for listener in self.listeners:
            listener.close()  # or the port would stay open, with nobody to accept, after the workers have closed it
