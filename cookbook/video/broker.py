"""A connection to the MQTT broker that the user names. It reconnects by itself."""

import re
import secrets
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cookbook.core.errors import InputError, needs_extra
from cookbook.core.progress import warn

with needs_extra("split", "Talking to a broker"):
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

OUTBOX = 256  # messages that wait for the broker
_LARGEST_PACKET = 2**20  # the broker drops a larger one, which then takes no memory here
_PATIENCE = 10  # seconds
_NAME = r"[\w.-]{1,64}"


@dataclass(frozen=True)
class Broker:
    address: str  # HOST or HOST:PORT
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    ca_file: Path | None = None
    prefix: str = "cookbook/video"

    def host_and_port(self) -> tuple[str, int]:
        found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+))(?::(\d{1,5}))?", self.address)
        if not found or not 0 < (port := int(found[3] or (8883 if self.tls else 1883))) < 2**16:
            raise InputError(f"'{self.address}' is no broker's address.", "Give it as HOST:PORT.")
        return found[1] or found[2], port

    def topic(self, device: str | None, kind: str) -> str:
        """Return a device's topic, or without a device the filter for all of them."""
        for name in (*self.prefix.split("/"), *([] if device is None else [device])):
            if not re.fullmatch(_NAME, name):
                raise InputError(
                    f"'{name[:80]}' cannot be in a topic.", "Use up to 64 letters, digits and . _ -"
                )
        return f"{self.prefix}/{device or '+'}/{kind}"


class Connection:
    """`receive` gets each message's topic and bytes, on the connection's own thread."""

    def __init__(
        self,
        broker: Broker,
        topic: str,
        receive: Callable[[str, bytes], None],
        on_refusal: Callable[[str], None] = warn,
    ) -> None:
        self._topic, self._receive, self._on_refusal = topic, receive, on_refusal
        self._ready, self._problem = threading.Event(), ""
        self._sending, self._is_online = threading.Lock(), False
        self._held: list[tuple[str, bytes]] = []
        self._accepted = self._acknowledged = 0
        self._refusal = ""  # why the broker last refused a message, or to take us back
        # Some brokers refuse a session without a name. A clean start suits us: we subscribe again.
        name = f"cookbook{secrets.token_hex(7)}"
        client = Client(CallbackAPIVersion.VERSION2, name, protocol=MQTTProtocolVersion.MQTTv5)
        self._client = client
        client.on_socket_open, client.on_connect = _without_delay, self._connected
        client.on_subscribe, client.on_message = self._subscribed, self._received
        client.on_disconnect, client.on_publish = self._disconnected, self._published
        client.reconnect_delay_set(1, 4)
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        limits.MaximumPacketSize = _LARGEST_PACKET
        host, port = broker.host_and_port()
        try:
            if broker.tls:
                client.tls_set(str(broker.ca_file) if broker.ca_file else None)
            client.connect(host, port, keepalive=_PATIENCE, clean_start=True, properties=limits)
        except (OSError, UnicodeError) as error:
            self._problem = str(error)
        else:
            client.loop_start()
            if not self._ready.wait(_PATIENCE):
                self._problem = "it does not answer"
        if problem := self._problem:
            self.close()
            raise InputError(
                f"Cannot use the broker at {broker.address}: {problem}.",
                "Check that it runs MQTT 5, and the port, the user, the password, --tls and "
                "--ca-file.",
            )

    def send(self, topic: str, payload: bytes) -> bool:
        """Publish at least once and in order. Return False if too many messages are queued."""
        with self._sending:
            if self._accepted - self._acknowledged >= OUTBOX:
                return False
            self._accepted += 1
            if self._is_online:
                self._client.publish(topic, payload, qos=1)
            else:  # during a handshake, paho would send it ahead of those that wait
                self._held.append((topic, payload))
            return True

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._settle(f"it said '{reason}'")
        else:  # each time, as a restarted broker has forgotten it
            client.subscribe(self._topic, qos=1)

    def _subscribed(self, client: Client, _data: Any, _id: int, reasons: Any, _more: Any) -> None:
        with self._sending:
            for topic, payload in self._held:
                client.publish(topic, payload, qos=1)
            self._held, self._is_online = [], True
        self._settle(f"it said '{reasons[0]}' of {self._topic}" if reasons[0].is_failure else "")

    def _published(self, _client: Client, _data: Any, _id: int, reason: Any, _more: Any) -> None:
        if reason.is_failure:
            self._refused(f"The broker refused a message: {str(reason).lower()}")
        self._acknowledged += 1  # without our lock: paho holds its own, which `send` may wait for

    def _disconnected(self, *_: Any) -> None:
        self._is_online = False
        self._settle("it closed the connection")

    def _settle(self, problem: str) -> None:
        if not self._ready.is_set():
            self._problem = problem
            self._ready.set()
        elif problem.startswith("it said"):
            self._refused(f"The broker refused to take us back: {problem}")

    def _refused(self, reason: str) -> None:
        if reason != self._refusal:
            self._refusal = reason
            self._on_refusal(reason)

    def _received(self, _client: Client, _data: Any, message: Any) -> None:
        if not message.retain:  # that would be an old stream's
            self._receive(message.topic, message.payload)


def _without_delay(_client: Client, _data: Any, opened: Any) -> None:
    """TCP would hold a small message back until the last was acknowledged."""
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
