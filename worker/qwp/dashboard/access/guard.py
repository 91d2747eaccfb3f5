"""Who may see the pages and who may change things: the checks that every request passes."""

import re
import secrets
import time
from collections.abc import Callable
from typing import TypeVar

import flask
from flask import request, session
from werkzeug import Response

from qwp.dashboard.access import csrf
from qwp.dashboard.access.cookies import SessionCookies
from qwp.dashboard.access.sign_in_pages import SignInPages
from qwp.dashboard.access.sign_ins import SignIns
from qwp.dashboard.notices import redirect_after_change
from qwp.dashboard.return_links import referring_page
from qwp.dashboard.site import Site, link

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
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


def install(app: flask.Flask, site: Site) -> None:
    sign_ins = SignIns()
    # Not derived from the password, or a cookie would let someone guess at it offline.
    app.secret_key = secrets.token_bytes(32)
    app.session_interface = SessionCookies(sign_ins)
    app.jinja_env.globals["csrf_token"] = csrf.token
    app.before_request(lambda: _check_access(site, sign_ins))
    app.after_request(_add_headers)
    pages = SignInPages(sign_ins)
    app.add_url_rule("/sign-in", view_func=pages.sign_in, methods=["GET", "POST"])
    app.add_url_rule("/sign-out", view_func=pages.sign_out, methods=["POST"])


def _check_access(site: Site, sign_ins: SignIns) -> Response | None:
    endpoint, changes = request.endpoint, request.method not in _READING_METHODS
    if endpoint == "healthz":
        return None
    # DNS rebinding: another site can point its name at 127.0.0.1, and then count as our origin.
    if not site.password and not _LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        message = "Open this dashboard as localhost, or set QUEUE_DASHBOARD_PASSWORD.\n"
        return Response(message, 403, mimetype="text/plain")
    if changes and csrf.is_cross_origin():
        flask.abort(403, "Another site sent that request, so nothing was changed.")
    if endpoint is None or endpoint in ("static", "sign_in", "sign_out"):
        return None
    if site.password:
        if "signed_in" not in session:
            return _ask_to_sign_in(changes)
        if "X-Refresh" not in request.headers:  # a page left open is no sign of a person
            sign_ins.record_use(session["signed_in"], time.time())
    return _check_change(site, endpoint) if changes else None


def _ask_to_sign_in(changes: bool) -> Response:
    if changes:
        return flask.redirect(link("sign_in", next=referring_page(), refused=1), 303)
    return flask.redirect(link("sign_in", next=f".{request.full_path}".removesuffix("?")), 303)


def _check_change(site: Site, endpoint: str) -> Response | None:
    if site.read_only and flask.current_app.view_functions[endpoint] not in _allowed_read_only:
        flask.abort(403, "This dashboard is read-only, so nothing was changed.")
    if csrf.has_current_token():
        return None
    # Even our own page is refused: since it was loaded, this port may have come to lead to the
    # dashboard of another Redis.
    message = "That page was out of date, so nothing was changed."
    if not csrf.is_same_origin():
        flask.abort(403, message)
    return redirect_after_change(f"{message} Try again.", referring_page(), "bad")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
