"""Signing in and out.

Both must work from a page whose CSRF token is out of date, so they also accept the browser's word
that the page is ours.
"""

import hmac
import logging
import time
from collections import deque

import flask
from flask import request, session
from werkzeug import Response

from qwp.dashboard.access import csrf
from qwp.dashboard.access.sign_ins import SignIns
from qwp.dashboard.return_links import page_or_overview
from qwp.dashboard.site import current_site, link

log = logging.getLogger("qwp")

_TRIES_A_MINUTE = 10


class SignInPages:
    def __init__(self, sign_ins: SignIns) -> None:
        self._sign_ins = sign_ins
        self._wrong: deque[tuple[str | None, float]] = deque(maxlen=1000)

    def sign_in(self) -> Response | tuple[str, int]:
        onward = flask.redirect(page_or_overview(request.args.get("next", "")), 303)
        password = current_site().password
        if not password or "signed_in" in session:
            return onward
        if request.method != "POST":
            return _form()
        if not _is_from_our_page():
            return _form("That page was out of date. Enter the password again.", 403)
        client, now = request.remote_addr, time.monotonic()
        if sum(who == client and now - at < 60 for who, at in list(self._wrong)) >= _TRIES_A_MINUTE:
            return _form("Too many wrong passwords. Wait a minute.", 429)
        given = request.form.get("password", "").strip()
        if not hmac.compare_digest(given.encode(), password.encode(errors="replace")):
            self._wrong.append((client, now))
            log.warning("dashboard: wrong password", extra={"client": client})
            return _form("That is not the password.", 403)
        session.clear()
        session.update(signed_in=self._sign_ins.begin(time.time()), origin=request.origin or "")
        csrf.token()  # now, or two tabs that load at once would each make their own
        log.info("dashboard: signed in", extra={"client": client})
        return onward

    def sign_out(self) -> Response:
        if "signed_in" in session:
            if not _is_from_our_page():
                flask.abort(403, "That page was out of date, so you are still signed in.")
            self._sign_ins.end(session["signed_in"])
            session.clear()
            log.info("dashboard: signed out", extra={"client": request.remote_addr})
        return flask.redirect(link("sign_in"), 303)


def _is_from_our_page() -> bool:
    return csrf.has_current_token() or csrf.is_same_origin()


def _form(problem: str = "", status: int = 200) -> tuple[str, int]:
    return flask.render_template("sign_in.html", problem=problem), status
