import os
import queue
import re
import signal
import socket
import subprocess
import sys
import tempfile
import webbrowser

import httpx
import pytest

from gpucomp.server import Server, routes
from tests.server.conftest import contents


def addresses(visit):
    for route in visit.server.site.app().routes:
        yield "GET" if "GET" in route.methods else "POST", re.sub(r"{\w+}", "x", route.path)


def test_every_address_needs_the_token_and_a_local_host(serve, photos):
    visit = serve(photos)
    token = visit.server.address().partition("=")[2]
    with visit.stranger(headers={"Origin": visit.origin}) as stranger:
        for method, path in [*addresses(visit), ("GET", "/nowhere")]:
            assert stranger.request(method, path).status_code == 401
            assert stranger.request(method, path, params={"token": "é" + token}).status_code == 401
            for host in ("gallery.example", "localhost.example", "127.0.0.1.example:80"):
                answer = stranger.request(method, f"{path}?token={token}", headers={"Host": host})
                assert answer.status_code == 403
        assert not stranger.cookies
        forwarded = stranger.get(f"/?token={token}", headers={"Host": "localhost:9000"})
        assert "HttpOnly; SameSite=Strict" in forwarded.headers["set-cookie"]
        assert "default-src 'none'" in forwarded.headers["content-security-policy"]
        assert stranger.get("/api/status").status_code == 200


def test_a_change_needs_the_pages_own_origin(serve, photos):
    visit = serve(photos)
    del visit.client.headers["Origin"]
    changes = [path for method, path in addresses(visit) if method == "POST"]
    assert "/api/move-safe" in changes
    for path in changes:
        assert visit.client.post(path).status_code == 403
        for origin in ("null", "http://127.0.0.1:1", "https://gallery.example"):
            assert visit.client.post(path, headers={"Origin": origin}).status_code == 403


def test_only_items_are_served_and_only_by_id(serve, photos):
    (photos.parent / "private.jpg").write_bytes((photos / "album/cat.jpg").read_bytes())
    visit = serve(photos)
    assert visit.client.get(f"/pictures/{visit.ids()['cat.jpg']}").content[:2] == b"\xff\xd8"
    for name in ("0", "0" * 16, "cat.jpg", "album%2Fcat.jpg", "..%2Fprivate.jpg"):
        assert visit.client.get(f"/pictures/{name}").status_code == 404
    for name in ("..%2Fgate.py", "gate.py", "page.html"):
        assert visit.client.get(f"/static/{name}").status_code == 404
    assert "no longer" in visit.get("search", 404, item=str(photos.parent / "private.jpg"))


def test_uploads_have_a_limit_and_are_not_kept(serve, photos, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(routes, "MOST_UPLOADED", 2_000_000)
    visit, before = serve(photos), contents(tmp_path)
    assert visit.upload((photos / "album/cat.jpg").read_bytes())["matches"]
    assert "limit of 2 MB" in visit.upload(bytes(2_000_001), 413)
    assert "limit of 2 MB" in visit.upload(iter([bytes(1_000_001)] * 2), 413)  # It has no length.
    assert contents(tmp_path) == before


def test_a_malformed_request_gets_a_reason(serve, photos):
    visit = serve(photos)
    assert "whole number" in visit.get("items", 400, start="x")
    assert "must be text" in visit.post("keep", 400, id=7)
    assert "list of ids" in visit.post("restore", 400, ids="all")
    assert visit.client.post("/api/keep", content=b"[1]").status_code == 400
    for box in ("nan,0,1,1", "0,0,2,1", "0,0,1", "0.5,0,0.5,1"):
        assert "box" in visit.get("search", 400, item=visit.ids()["cat.jpg"], box=box)


def test_the_browser_is_given_a_token_that_works_once(serve, photos):
    visit = serve(photos)
    address = visit.server.address(once=True)
    with visit.stranger() as first, visit.stranger() as second:
        assert first.get(address).status_code == first.get("/api/status").status_code == 200
        assert second.get(address).status_code == 401


def test_the_command_opens_the_browser_unless_told_not_to(cli, photos, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setattr(Server, "run", Server.close)
    cli("serve", photos, "--no-browser")
    printed, given = cli("serve", photos).out.strip(), opened.get(timeout=60)
    assert opened.empty()
    assert given != printed
    assert given.partition("=")[0] == printed.partition("=")[0]


def test_what_cannot_work_is_refused_at_once(cli, photos):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "another --port" in cli("serve", photos, "--port", taken.getsockname()[1], ok=False).err
        )
    assert "no such file" in cli("serve", photos / "nowhere", ok=False).err
    assert "no such file" in cli("serve", photos, "--labels", "none.csv", ok=False).err
    assert "--move-to" in cli("serve", photos, "--move-to", photos.parent, ok=False).err


@pytest.mark.skipif(sys.platform != "linux", reason="it needs signals")
def test_the_command_prints_a_loopback_address_and_stops_at_ctrl_c(photos):
    command = [sys.executable, "-m", "gpucomp", "serve", photos, "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address)
            assert httpx.get(address, trust_env=False, timeout=120).status_code == 200
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert "Traceback" not in said
    assert address.partition("=")[2] not in said
    assert os.listdir(photos.parent) == ["photos"]  # noqa: PTH208
