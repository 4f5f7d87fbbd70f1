"""A TCP link on loopback that a test can cut, and that counts what crosses it."""

import selectors
import socket
import threading
from contextlib import suppress


class Link:
    """A proxy to `target_port`. Connect to `.port`; use it in a `with` block.

    `cut` breaks every connection and refuses new ones, `stall` swallows all traffic and tells
    neither end, and `mend` undoes both. `drop` only breaks the connections that there are now.
    """

    def __init__(self, target_port):
        self.target_port = target_port
        self.bytes_up = 0
        self.bytes_down = 0
        self.connections = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._peers = {}
        self._clients = set()
        self._lock = threading.Lock()
        self._is_cut = self._is_stalled = self._is_closed = False
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def bytes(self):
        return self.bytes_up + self.bytes_down

    def drop(self):
        with self._lock:
            for end in self._peers:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def cut(self):
        with self._lock:
            self._is_cut = True
        self.drop()

    def stall(self):
        self._is_stalled = True

    def mend(self):
        self._is_cut = self._is_stalled = False

    def close(self):
        self._is_closed = True
        self.cut()
        self._thread.join()
        for end in (self._listener, *self._peers):
            end.close()

    def _relay(self):
        while not self._is_closed:
            with selectors.PollSelector() as selector:
                for end in (self._listener, *self._peers):
                    selector.register(end, selectors.EVENT_READ)
                ready = [key.fileobj for key, _ in selector.select(0.1)]
            for end in ready:
                if end is self._listener:
                    self._accept()
                elif end in self._peers and not self._forward(end):
                    self._hang_up(end)

    def _accept(self):
        client, _ = self._listener.accept()
        with self._lock:
            server = None
            if not self._is_cut:
                with suppress(OSError):
                    server = socket.create_connection(("127.0.0.1", self.target_port))
            if server is None:
                client.close()
                return
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._peers |= {client: server, server: client}
            self._clients.add(client)
            self.connections += 1

    def _forward(self, end):
        try:
            data = end.recv(65536)
            if not self._is_stalled:
                self._peers[end].sendall(data)
        except OSError:
            return False
        if end in self._clients:
            self.bytes_up += len(data)
        else:
            self.bytes_down += len(data)
        return bool(data)

    def _hang_up(self, end):
        with self._lock:
            for each in (end, self._peers[end]):
                del self._peers[each]
                self._clients.discard(each)
                each.close()
