"""The session's cookie, kept apart from those of other dashboards on the same host.

A browser sends a host's cookies to all of its ports, and a dashboard does not know under which
port or path a proxy shows it. So:

- The cookie has no Path, which makes the browser keep it for the folder of the page.
- It is named after the address that the browser used. After a restart it replaces the old one.
- It is recognised by its signature, not by its name.
"""

import contextlib
import time
import zlib
from collections.abc import Iterator
from typing import Any

import flask
from flask import request
from flask.sessions import SecureCookieSession, SecureCookieSessionInterface, SessionMixin
from itsdangerous import BadSignature, URLSafeTimedSerializer

from qwp.dashboard.access.sign_ins import SignIns

_SIGNED_IN, _GUEST = "qwp_user_", "qwp_guest_"
MOST_OF_A_KIND = 16  # some 5 kB with both kinds; many servers refuse a header over 8 kB


class _Session(SecureCookieSession):
    cookie_name = ""  # empty until the browser has the cookie


class SessionCookies(SecureCookieSessionInterface):
    def __init__(self, sign_ins: SignIns) -> None:
        self._sign_ins = sign_ins

    def open_session(self, app: flask.Flask, request: flask.Request) -> _Session:
        sessions = self._valid_sessions(app, request)
        return max(sessions, key=lambda each: "signed_in" in each, default=_Session())

    def save_session(self, app: flask.Flask, session: SessionMixin, response: Any) -> None:
        assert isinstance(session, _Session)
        if not session.modified:
            return
        kind = _SIGNED_IN if "signed_in" in session else _GUEST
        name = session.cookie_name
        if not name.startswith(kind):
            name = _cookie_name(kind)
            replaced = {session.cookie_name, _cookie_name(_GUEST), *_surplus(kind, name)}
            for unwanted in replaced.intersection(request.cookies) - {name}:
                response.delete_cookie(unwanted, path=None)
        response.set_cookie(
            name,
            self._signer(app).dumps(dict(session)),
            path=None,
            httponly=True,
            samesite="Lax",
            # TLS ends at a proxy, so only the browser can say that it is in use.
            secure=session.get("origin", "").startswith("https://"),
        )

    def _valid_sessions(self, app: flask.Flask, request: flask.Request) -> Iterator[_Session]:
        for name, value in request.cookies.items(multi=True):
            if not name.startswith((_SIGNED_IN, _GUEST)):
                continue
            with contextlib.suppress(BadSignature):  # another dashboard's, or an earlier run's
                data = self._signer(app).loads(value)
                sign_in = data.get("signed_in")
                if sign_in is None or self._sign_ins.is_valid(sign_in, time.time()):
                    session = _Session(data)
                    session.cookie_name = name
                    yield session

    def _signer(self, app: flask.Flask) -> URLSafeTimedSerializer:
        signer = self.get_signing_serializer(app)
        assert signer
        return signer


def _cookie_name(kind: str) -> str:
    # A proxy may change Host. It leaves Origin alone, but only a POST, such as a sign-in, has that.
    origin = request.origin if kind == _SIGNED_IN else None
    address = origin, request.headers.get("Host"), request.environ["SERVER_PORT"]
    return f"{kind}{zlib.crc32(repr(address).encode()):08x}"


def _surplus(kind: str, new_name: str) -> list[str]:
    """The oldest cookies, which browsers send first. Every run on a random port leaves one."""
    others = [name for name in request.cookies if name.startswith(kind) and name != new_name]
    return others[: -(MOST_OF_A_KIND - 1)]
