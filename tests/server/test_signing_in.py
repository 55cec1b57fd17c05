"""Passwords, sessions, tokens, a proxy's word and TLS."""

import ssl
import time
from contextlib import contextmanager
from ipaddress import ip_network

import httpx
import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.server.access import sessions, throttle
from tests.support.certificates import self_signed
from tests.support.galleries import all_bytes
from tests.support.serving import Server, client_of

TOKEN, PASSWORD = "0123456789abcdef", "caf\u00e9 at noon "


@pytest.fixture
def kim(gallery):
    dico_edge.add_user("Kim Lee", "operator", password=PASSWORD)


def sign_in(client, user="Kim Lee", password=PASSWORD):
    return client.post("/api/session", json={"user": user, "password": password})


def name_with(client, cookies=None, **headers):
    """Who the server takes the caller for, or its status."""
    headers |= {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())} if cookies else {}
    answer = client.get("/api/status", headers=headers)
    return answer.json()["user"]["name"] if answer.is_success else answer.status_code


@pytest.mark.usefixtures("kim")
def test_a_name_is_read_in_any_case_and_a_password_in_any_unicode_form_but_no_other(client, gallery):
    assert name_with(client) == 401 and client.get("/api/session").json() == {"token": False, "password": True}
    for wrong in (PASSWORD.strip(), PASSWORD.upper(), ""):
        assert sign_in(client, password=wrong).json() == sign_in(client, "nobody", wrong).json()
    assert sign_in(client, " kim\u00a0 LEE\u200b", "cafe\u0301 at noon ").status_code == 204
    assert name_with(client) == "Kim Lee"
    stored = all_bytes(gallery)
    assert (
        b"$argon2id$" in stored
        and b"at noon" not in stored
        and next(iter(client.cookies.values())).encode() not in stored
    )
    logged = [(entry["user"], entry["action"]) for entry in dico_edge.audit()]
    assert logged.count(("Kim Lee", "wrong password")) == 3 and logged[-1] == ("Kim Lee", "sign in")


@pytest.mark.usefixtures("kim")
@pytest.mark.parametrize("ending", ["sign out", "new password", "removal", "expiry", "removal and return"])
def test_a_copied_cookie_ends_with_its_session(client, ending, monkeypatch):
    sign_in(client)
    copied = dict(client.cookies)
    assert name_with(client, copied) == "Kim Lee"
    if ending == "sign out":
        client.delete("/api/session")
    elif ending == "new password":
        dico_edge.set_password("kim lee", PASSWORD)
    elif ending == "expiry":
        monkeypatch.setattr(sessions, "time", type("Later", (), {"time": lambda: time.time() + 12 * 3600}))
    else:
        dico_edge.remove_user("kim lee")  # The last user, which must not open the server.
    if ending == "removal and return":
        dico_edge.add_user("Kim Lee", "admin", password=PASSWORD)
    assert name_with(client, copied) == 401


def test_the_servers_token_is_an_admin_whose_cookie_outlives_a_restart_but_not_sign_out_or_a_new_token(gallery, model):
    with client_of(gallery, model, TOKEN) as client:
        client.post("/api/session", json={"token": TOKEN})
        cookies = dict(client.cookies)
    with client_of(gallery, model, TOKEN[::-1]) as client:
        assert name_with(client, cookies) == 401
    dico_edge.add_user("kim", "viewer")
    dico_edge.backup(gallery, "copy")
    with client_of("copy", model, TOKEN) as client:
        assert name_with(client, cookies) == 401
    with client_of(gallery, model, TOKEN) as client:
        assert name_with(client, cookies) == name_with(client, Authorization=f"Bearer {TOKEN}") == "token"
        assert client.get("/api/users", headers={"Authorization": f"Bearer {TOKEN}"}).json()[0]["name"] == "kim"
        client.delete("/api/session", headers={"Cookie": "=".join(*cookies.items())})
        assert name_with(client, cookies) == 401


@pytest.mark.usefixtures("kim")
def test_a_gallery_that_cannot_be_written_locks_nobody_out_and_keeps_nobody_in(client, gallery, monkeypatch):
    monkeypatch.setattr(sessions, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr("dico_edge.gallery.operator.audit.PATIENCE_SECONDS", 0)
    sign_in(client)
    stored = dict(client.cookies)
    with Gallery(gallery) as other, other.changing():
        sign_in(client)  # It also ends the session before.
        assert (name_with(client, stored), name_with(client)) == (401, "Kim Lee")


def test_a_users_token_has_their_rights_until_it_is_replaced_or_they_go(client, cli):
    cli("user", "add", "reports", "--role", "viewer", "--no-password")
    first, second = (f"Bearer {cli('user', 'token', 'Reports').out.strip()}" for _ in range(2))
    assert (name_with(client, Authorization=first), name_with(client, Authorization=second)) == (401, "reports")
    assert client.get("/api/cases", headers={"Authorization": second}).status_code == 403
    cli("user", "change", "reports", "--role", "operator")
    assert client.get("/api/cases", headers={"Authorization": second}).status_code == 200
    assert sign_in(client, "reports", "no user has this password").status_code == 401
    cli("user", "remove", "reports")
    assert name_with(client, Authorization=second) == 401


@pytest.mark.usefixtures("kim")
def test_wrong_passwords_are_slowed_for_a_name_whether_or_not_it_exists(client, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(throttle, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    for name in ("KIM lee", "nobody"):
        assert [sign_in(client, name, "a guess").status_code for _ in range(6)] == [401] * 5 + [429]
    assert sign_in(client).headers["Retry-After"] == "1"
    now[0] += 1
    assert sign_in(client, password="a guess").status_code == 401 and sign_in(client).headers["Retry-After"] == "2"
    now[0] += 2
    assert [sign_in(client).status_code for _ in range(2)] == [204, 204]


def test_an_address_that_tries_many_names_is_slowed_too():
    slower = throttle.Throttle()
    for number in range(throttle.FREE_FOR_AN_ADDRESS):
        slower.admit(f"user {number}", "127.0.0.2")
    slower.admit("another", "127.0.0.3")
    with pytest.raises(Exception, match="Too many wrong passwords"):
        slower.admit("yet another", "127.0.0.2")


@contextmanager
def client_from(address, server):
    with httpx.Client(base_url=server.address, transport=httpx.HTTPTransport(local_address=address)) as client:
        yield client


def test_a_proxys_header_is_believed_from_that_proxy_alone(gallery, model):
    dico_edge.add_user("Zo\u00eb", "viewer")
    server = Server(gallery, model, proxies=[ip_network("127.0.0.2")], user_header="X-User").start()
    named = {"X-User": "ZO\u00cb".encode()}
    try:
        with client_from("127.0.0.2", server) as proxy, client_from("127.0.0.1", server) as other:
            assert name_with(proxy, **named) == "Zo\u00eb" and name_with(proxy) == 401
            assert name_with(other, **named) == name_with(other, **named, **{"X-Forwarded-For": "127.0.0.2"}) == 401
            assert name_with(proxy, **{"X-User": "token"}) == name_with(proxy, **{"X-User": "stranger"}) == 403
            assert proxy.get("/api/status", headers=[("X-User", "token"), *named.items()]).status_code == 400
            proxy.get("/api/search?q=red", headers=named | {"X-Forwarded-For": "127.0.0.9"})
    finally:
        server.stop()
    assert dico_edge.audit()[-1]["detail"]["address"] == "127.0.0.9"


@pytest.mark.usefixtures("kim")
def test_with_a_certificate_it_speaks_https_and_its_cookie_is_secure(gallery, model, tmp_path):
    certificate = self_signed(tmp_path / "server.pem", "127.0.0.1", "IP:127.0.0.1")
    server = Server(gallery, model, tls_cert=certificate, tls_key=certificate.with_suffix(".key")).start()
    try:
        with httpx.Client(base_url=server.address, verify=ssl.create_default_context(cafile=certificate)) as client:
            assert "Secure" in sign_in(client).headers["set-cookie"] and name_with(client) == "Kim Lee"
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--proxy", "127.0.0.2"], "go together"),
        (["--proxy", "0.0.0.0/0", "--user-header", "X-User"], "would let anybody"),
        (["--proxy", "the proxy", "--user-header", "X-User"], "takes an IP address"),
        (["--tls-cert", "absent.pem"], "no file at absent.pem"),
        (["--tls-cert", "gallery/gallery.sqlite"], "cannot be read as a certificate"),
        (["--tls-key", "gallery/gallery.sqlite"], "needs --tls-cert"),
    ],
)
def test_wrong_settings_are_named_before_anything_listens(cli, gallery, flags, cause):
    assert cause in cli("serve", "--port", 0, *flags, status=2).err


def test_the_page_cannot_leave_a_server_with_nobody_to_manage_it(client):
    guard, boss = {"name": "kim", "role": "viewer"}, {"name": "boss", "role": "admin", "password": PASSWORD}
    assert "first user must be an admin" in client.post("/api/users", json=guard).json()["detail"]
    client.post("/api/users", json=boss).raise_for_status()
    sign_in(client, "boss")
    assert client.delete("/api/users/Boss").status_code == 400
    assert client.put("/api/users/boss", json={"role": "admin", "cameras": ["gate"]}).status_code == 400
    assert client.post("/api/users", json=guard | {"cameras": [" GATE "]}).json()["cameras"] == ["gate"]
