"""The server's answers and refusals, over HTTP on loopback."""

import io
import json
import signal
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from PIL import Image

import cookbook
from cookbook.web.routes import make_app

from helpers import picture


class Client:
    def __init__(self, address):
        self.address = urlsplit(address)
        traded = self("/?" + self.address.query, Cookie="")
        assert (traded.status, traded.headers["Location"]) == (303, "/")
        self.cookie, *self.flags = traded.headers["Set-Cookie"].split("; ")

    def __call__(self, path, body=None, **headers):
        usual = {"Cookie": getattr(self, "cookie", ""), "Content-Type": "application/json"}
        with closing(HTTPConnection(self.address.netloc)) as connection:
            connection.request("POST" if body else "GET", path, body, usual | headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    def json(self, path):
        response = self(path)
        assert response.status == 200, response.body
        return json.loads(response.body)


@pytest.fixture
def client(index, photos, serve):
    index(photos)
    return Client(serve())


def test_every_route_needs_the_token_our_name_and_our_own_page(client, library):
    photo = client.json("/api/timeline")["photos"][0]["id"]
    routes = make_app(cookbook.Library(library)).routes
    paths = [route.path_format.format(id=photo, size="small", path="app.js") for route in routes]
    assert len(paths) > 10 and client.address.hostname == "127.0.0.1" and "HttpOnly" in client.flags
    for path in (*paths, "/nothing"):
        for body in (None, "{}"):
            assert client(path, body, Cookie="").status == 401
            assert client(f"{path}?token=é".replace("é", "%C3%A9"), body, Cookie="").status == 401
            assert client(path, body, Cookie=client.cookie[:-1]).status == 401
            for host in ("photos.example", "127.0.0.1.example", "192.0.2.1", "a@localhost", ""):
                assert client(path, body, Host=host).status == 403
            for origin in ("http://photos.example", "http://127.0.0.1:1", "null"):
                assert client(path, body, Origin=origin).status == 403
        assert client(path, "{}", **{"Content-Type": "text/plain"}).status == 403
        assert (client(path, **{"Sec-Fetch-Site": "same-site"}).status == 403) == (path != "/")
    assert client(f"/?{client.address.query}", Host="photos.example").status == 403
    assert "default-src 'self'" in client("/", Host="localhost").headers["Content-Security-Policy"]


def test_only_what_was_indexed_is_served(client, photos, index, tmp_path):
    ids = {photo["name"]: photo["id"] for photo in client.json("/api/timeline")["photos"]}
    original = client(f"/photos/{ids['0.jpg']}/original")
    assert original.body == (photos / "0.jpg").read_bytes()
    assert original.headers["Content-Disposition"] == 'attachment; filename="0.jpg"'
    assert client(f"/photos/{ids['0.jpg']}/original", Range="bytes=0-1").body == b"\xff\xd8"
    assert Image.open(io.BytesIO(client(f"/photos/{ids['1.jpg']}/small").body)).size == (96, 64)

    picture(9).save(private := tmp_path / "private.jpg")
    index(photos, "--exclude", "3.jpg")
    (photos / "1.jpg").unlink()
    (photos / "1.jpg").symlink_to(private)
    by_path = str(private).replace("/", "%2F")
    for key in (ids["1.jpg"], ids["3.jpg"], ids["2.jpg"][:8], by_path, "1", "w1", "%00", "0" * 20):
        for route in ("/photos/{}/original", "/photos/{}/small", "/api/photos/{}"):
            assert client(route.format(key)).status == 404
        assert client(f"/api/search?like={key}").status == 400
    for path in (
        "/static/../routes.py",
        "/static/%2e%2e/routes.py",
        f"/static/{by_path}",
        "/faces/1",
    ):
        assert client(path).status == 404


def test_bad_requests_are_told_why_and_ctrl_c_ends_it(client, serve, cli):
    photo = client.json("/api/timeline")["photos"][0]["id"]
    for path in (
        *("/api/search?q=", "/api/search?q=a&k=x", "/api/search?q=a&k=-1", "/api/timeline?after=x"),
        *("/api/timeline?count=-1", "/api/people", f"/photos/{photo}/small?second=nan"),
    ):
        response = client(path)
        assert response.status in (400, 404) and json.loads(response.body)["error"], path
    for body in ("{", "[]", '{"action": "merge", "ids": [{}, []]}', "[" * 60_000, " " * 70_000):
        assert client("/api/people", body).status == 400
    assert "Cannot listen" in cli.refuses("serve", "--port", client.address.port)
    assert "no address" in cli.refuses("serve", "--host", "")
    serve.child.send_signal(signal.SIGINT)
    assert serve.child.wait(30) == 0


def test_a_folder_that_is_no_library_is_refused(cli):
    assert "cookbook index" in cli.refuses("serve")
