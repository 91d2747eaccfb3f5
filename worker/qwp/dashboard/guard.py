"""Who may see the pages and who may change things: the password, CSRF, hosts and headers."""

import hmac
import logging
import re
import secrets
import time
import zlib
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

import flask
from flask import request, session
from flask.sessions import SecureCookieSessionInterface
from werkzeug import Response

from qwp.dashboard.site import Site, current_site, link

log = logging.getLogger("qwp")

_TRIES_A_MINUTE = 10
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_OWN_PAGE = re.compile(r"\./[a-z-]*(\?[!-~]*)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_View = TypeVar("_View", bound=Callable[..., object])
_allowed_read_only: set[Callable[..., object]] = set()


def changes_nothing(view: _View) -> _View:
    """Let a POST that leaves Redis alone work with --read-only. It still needs the CSRF token."""
    _allowed_read_only.add(view)
    return view


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: flask.Flask) -> bool:
        return bool(session.get("https"))  # TLS ends at a proxy, so only the browser knows


def install(app: flask.Flask, site: Site) -> None:
    # Not derived from the password, or a cookie would let someone guess at it offline.
    app.secret_key = secrets.token_bytes(32)
    app.session_interface = _Cookies()
    # Cookies ignore ports: two dashboards on localhost would sign each other out.
    redis = zlib.crc32(f"{site.store.address} {site.settings.key_prefix}".encode())
    app.config.update(
        SESSION_COOKIE_NAME=f"qwp_{redis:08x}",
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(hours=12),
    )
    app.jinja_env.globals["csrf_token"] = _csrf_token
    app.before_request(_check_access)
    app.after_request(_add_headers)
    app.add_url_rule("/sign-in", "sign_in", changes_nothing(_SignIn()), methods=["GET", "POST"])
    app.add_url_rule("/sign-out", "sign_out", _sign_out, methods=["POST"])


def _csrf_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe(24)))


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode(errors="replace"))


def _check_access() -> Response | None:
    site = current_site()
    if request.endpoint == "healthz":
        return None
    # DNS rebinding: another site can point its name at 127.0.0.1, and then count as our origin.
    if not site.password and not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        message = "Open this dashboard as localhost, or set QUEUE_DASHBOARD_PASSWORD.\n"
        return Response(message, 403, mimetype="text/plain")
    if request.endpoint is None or request.endpoint == "static":
        return None
    changes = request.method == "POST"
    if site.password and not session.get("signed_in") and request.endpoint != "sign_in":
        wanted = "" if changes else f".{request.full_path}".removesuffix("?")
        return flask.redirect(link("sign_in", next=wanted), 303)
    if changes and not _same(request.form.get("csrf", ""), _csrf_token()):
        flask.abort(403, "That page was out of date, so nothing was changed. Load it again.")
    view = flask.current_app.view_functions[request.endpoint]
    if changes and site.read_only and view not in _allowed_read_only:
        flask.abort(403, "This dashboard is read-only.")
    return None


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


class _SignIn:
    def __init__(self) -> None:
        self._wrong: deque[tuple[str | None, float]] = deque(maxlen=1000)

    def __call__(self) -> Response | tuple[str, int]:
        wanted = request.args.get("next", "")
        onward = flask.redirect(wanted if _OWN_PAGE.fullmatch(wanted) else "./", 303)
        password = current_site().password
        if not password or session.get("signed_in"):
            return onward
        if request.method != "POST":
            return flask.render_template("sign_in.html"), 200
        client, now = request.remote_addr, time.monotonic()
        if sum(who == client and now - at < 60 for who, at in list(self._wrong)) >= _TRIES_A_MINUTE:
            problem = "Too many wrong passwords. Wait a minute."
            return flask.render_template("sign_in.html", problem=problem), 429
        if not _same(request.form.get("password", "").strip(), password):
            self._wrong.append((client, now))
            log.warning("dashboard: wrong password", extra={"client": client})
            return flask.render_template("sign_in.html", problem="That is not the password."), 403
        session.clear()
        session.update(signed_in=True, https=(request.origin or "").startswith("https://"))
        return onward


@changes_nothing
def _sign_out() -> Response:
    session.clear()
    return flask.redirect(link("sign_in"), 303)
