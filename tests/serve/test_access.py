import asyncio

import httpx
import pytest
from click.testing import CliRunner
from fastapi import FastAPI

from edgedet.cli import main
from edgedet.demo import SIGNS_MODEL
from edgedet.serve import create_app
from tests.serve.services import BEARER, KEY, client, command, encoded, post, scene, served

PHOTO = encoded(scene())


def status_for(caller, app, path="/v1/model", **headers):
    """In memory: no socket is opened, so the caller can be said to be anywhere."""

    async def ask():
        transport = httpx.ASGITransport(app, client=caller)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as inside:
            return (await inside.get(path, headers=headers)).status_code

    return asyncio.run(ask())


def test_a_mounted_app_with_no_key_answers_only_this_machine():
    backend = FastAPI()
    backend.mount("/vision", create_app(SIGNS_MODEL))
    for caller, status in [("127.0.0.1", 200), ("::1", 200), ("::ffff:127.0.0.1", 200), ("192.0.2.7", 403)]:
        assert status_for((caller, 1), backend, "/vision/v1/model") == status
    assert status_for(None, backend, "/vision/v1/model") == 403
    with served(backend) as url:
        assert post(f"{url}/vision", PHOTO).json()["detections"]


def test_other_machines_need_the_key_or_the_owners_word(monkeypatch):
    far = ("192.0.2.7", 1)
    assert status_for(far, create_app(SIGNS_MODEL, allow_anonymous=True)) == 200
    monkeypatch.setenv("EDGEDET_API_KEY", KEY)
    app = create_app(SIGNS_MODEL, allow_anonymous=True)
    assert (status_for(far, app), status_for(far, app, **BEARER)) == (401, 200)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=192.0.2.7"},
    ],
    ids=str,
)
def test_with_no_key_other_sites_and_proxies_are_refused(url, headers):
    assert post(url, PHOTO, headers).status_code == 403
    for path in ("v1/model", "metrics"):
        assert client.get(f"{url}/{path}", headers=headers).status_code == 403


def test_a_key_from_a_file_guards_all_but_health_and_the_page(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + KEY.encode() + b"\r\n")
    with command("--key-file", tmp_path / "key") as (process, url):
        for wrong in (None, {"Authorization": KEY}, {"Authorization": f"Bearer {KEY}é".encode()}):
            assert post(url, PHOTO, wrong, conf=7).status_code == 401
        assert post(url, PHOTO, BEARER).status_code == 200
        for path, status in {"v1/model": 401, "metrics": 401, "health": 200, "": 200}.items():
            assert client.get(f"{url}/{path}").status_code == status
            assert client.get(f"{url}/{path}", headers=BEARER).status_code == 200
        assert "securitySchemes" in client.get(f"{url}/openapi.json").json()["components"]
        process.terminate()
        assert process.communicate() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "key", "message"),
    [
        (["--host", "0.0.0.0"], None, "needs an API key"),
        (["--host", ""], None, "needs an API key"),
        ([], "", "16 or more"),
        ([], "secret", "16 or more"),
        (["--queue", "0"], None, "queue must be above 0"),
        (["--max-mb", "500"], None, "Raise buffer_mb"),
        (["--max-megapixels", "500"], None, "120 at most"),
        (["--port", "0"], None, "no such file"),
    ],
)
def test_the_command_refuses_to_start(arguments, key, message):
    result = CliRunner().invoke(main, ["serve", "absent.onnx", *arguments], env={"EDGEDET_API_KEY": key})
    assert result.exit_code == 1
    assert message in result.output


def test_a_port_in_use_is_explained(url):
    result = CliRunner().invoke(main, ["serve", str(SIGNS_MODEL), "--port", url.rpartition(":")[2]])
    assert "Pass another --host or --port" in result.output
