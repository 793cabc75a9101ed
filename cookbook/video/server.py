"""The split's server: it answers the windows of every device on a broker."""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cookbook.video.assembling import Assembler
from cookbook.video.broker import Broker, Connection
from cookbook.video.wire import LIMIT_BYTES, encode

INBOX = 1024  # messages. Those past it are dropped, and their windows reported as lost


@contextmanager
def serving(assembler: Assembler, broker: Broker) -> Iterator[threading.Thread]:
    """The model runs on the thread that is yielded, so it never stalls the connection."""
    inbox = queue.Queue[tuple[str, bytes]](INBOX)
    stop = threading.Event()

    def receive(topic: str, payload: bytes) -> None:
        try:
            inbox.put_nowait((topic, payload[: LIMIT_BYTES + 1]))
        except queue.Full:
            assembler.counts["dropped"] += 1

    def work() -> None:
        while not stop.is_set():
            try:
                topic, payload = inbox.get(timeout=0.1)
            except queue.Empty:
                continue
            sender = topic.rpartition("/")[0]
            if reply := assembler.handle(sender, payload):
                connection.send(f"{sender}/replies", encode(reply))

    connection = Connection(broker, broker.topic(None, "features"), receive)
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    try:
        yield worker
    finally:
        stop.set()
        worker.join()
        connection.close()
