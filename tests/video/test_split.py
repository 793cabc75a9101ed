"""With a real Mosquitto, on loopback."""

import json
import queue
import subprocess
import time
from contextlib import closing

import pytest

from cookbook.lab.split_trials import local_broker, through_a_restart
from cookbook.video.broker import OUTBOX, Broker, Connection
from cookbook.video.device import Device, window_messages
from cookbook.video.model import VideoModel
from cookbook.video.server import Assembler, serving
from cookbook.video.wire import Reply, decode

from helpers import COOKBOOK, run

pytestmark = pytest.mark.broker


@pytest.fixture
def mosquitto():
    with local_broker() as started:
        yield started


def test_each_window_is_settled_once_through_a_restart(split, vectors, mosquitto):
    with serving(Assembler(split), Broker(mosquitto.address)):
        count, verdicts = through_a_restart(split, mosquitto, vectors, timeout=2.0)
    assert [round(verdict.end * 5) for verdict in verdicts] == list(range(7, count))
    assert not verdicts[0].lost and not verdicts[-1].lost
    for at, verdict in enumerate(verdicts):
        expected = split.probabilities(vectors[at % 8 :] + vectors[: at % 8]).tolist()
        assert list(verdict.probabilities) == ([] if verdict.lost else expected)


def test_a_message_sent_during_the_handshake_does_not_overtake(mosquitto):
    class Eager(Connection):
        is_restarted = False

        def _connected(self, *details):
            super()._connected(*details)
            if self.is_restarted:
                self.send("echo", b"second")

    heard = queue.Queue()
    with closing(Eager(Broker(mosquitto.address), "echo", lambda _, raw: heard.put(raw))) as link:
        mosquitto.stop()
        link.send("echo", b"first")
        link.is_restarted = True
        mosquitto.start()
        assert [heard.get(timeout=30) for _ in range(2)] == [b"first", b"second"]


def test_the_outbox_empties_as_the_broker_takes_messages(mosquitto):
    heard = queue.Queue()
    link = Connection(Broker(mosquitto.address), "echo", lambda _, raw: heard.put(raw))
    with closing(link):
        for _ in range(2 * OUTBOX):
            assert link.send("echo", b"again")
            assert heard.get(timeout=30) == b"again"


def test_without_a_broker_the_outbox_is_bounded(split, vectors, mosquitto):
    with closing(Device(split, Broker(mosquitto.address), "a", stride=1, timeout=0.1)) as device:
        mosquitto.stop()
        for number in range(OUTBOX + 10):
            device.send(number, number / 5, vectors[0])
        reasons = [verdict.lost for verdict in device.verdicts(leaving=0)]
    assert reasons[:-10] == ["no reply within 0.1 s"] * (OUTBOX - 7)
    assert reasons[-10:] == ["too many messages wait for the broker"] * 10


def test_the_server_outlasts_bad_messages(split, vectors, mosquitto):
    broker, replies = Broker(mosquitto.address), queue.Queue()
    sender = Connection(broker, broker.topic("a", "replies"), lambda _, raw: replies.put(raw))
    bad = [bytes(2_000_000), bytes(100_000), b"\xff", b""]  # the broker withholds the first
    with serving(Assembler(split), broker), closing(sender):
        for raw in [*bad, *window_messages(split.video, vectors)]:
            sender.send(broker.topic("a", "features"), raw)
        found = [decode(Reply, replies.get(timeout=30)).status for _ in range(4)]
    assert found == ["refused", "refused", "refused", "answered"]


def test_a_mismatch_reaches_the_user(cli, split, bar_clips, mosquitto):
    other = VideoModel(split.folder)
    other.video = other.video.changed(normalisation="none")
    words = ["video", "classify", split.folder, bar_clips / "right/0.mp4"]
    with serving(Assembler(other), Broker(mosquitto.address)):
        assert "normalisation is 'l2'" in cli.refuses(*words, "--broker", mosquitto.address)
    printed = cli(*words, "--broker", mosquitto.address, "--timeout", 0.1, expect=1)
    assert "lost: no reply" in printed
    mosquitto.stop()
    assert "Cannot use the broker" in cli.refuses(*words, "--broker", mosquitto.address)


def test_a_message_that_the_broker_refuses_is_reported(cli, split, bar_clips, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    words = ["video", "classify", split.folder, bar_clips / "right/0.mp4", "--broker"]
    with local_broker(["allow_anonymous true", f"acl_file {acl}"]) as broker:
        assert "not authorized" in cli.refuses(*words, broker.address)


def test_a_reconnection_has_a_name_and_a_clean_start():
    settings = ["allow_anonymous true", "allow_zero_length_clientid false"]
    with local_broker(settings) as broker:
        heard = queue.Queue()
        with closing(Connection(Broker(broker.address), "a", lambda _, raw: heard.put(raw))) as own:
            broker.stop()
            broker.start()
            own.send("a", b"back")
            assert heard.get(timeout=30) == b"back"
        assert " c1, " in broker._config.with_suffix(".log").read_text()


def test_the_commands_with_a_password_and_tls(cli, split, bar_clips, tmp_path, monkeypatch):
    key, certificate, users = (tmp_path / name for name in ("key", "certificate", "users"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    run([*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate])
    run(["mosquitto_passwd", "-c", "-b", users, "door", "right"])
    settings = [f"certfile {certificate}", f"keyfile {key}", f"password_file {users}"]
    words = ["video", "classify", split.folder, bar_clips / "right/0.mp4", "--json"]
    with local_broker(settings) as mosquitto:
        login = ["--broker", mosquitto.address, "--username", "door"]
        monkeypatch.setenv("COOKBOOK_BROKER_PASSWORD", "wrong")
        assert "certificate" in cli.refuses(*words, *login, "--tls")
        login += ["--ca-file", certificate]
        assert "Not authorized" in cli.refuses(*words, *login)

        monkeypatch.setenv("COOKBOOK_BROKER_PASSWORD", "right")
        command = [*COOKBOOK, "video", "serve", split.folder, *login, "--json"]
        with (log := tmp_path / "log").open("w") as file:
            server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file)
        try:
            while "Serving" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            assert cli(*words, *login) == cli(*words)
        finally:
            server.terminate()
        assert json.loads(server.communicate()[0])["answered"] == 1
