"""Telling a request made by one of our pages from one that another site had the browser make."""

import hmac
import secrets

from flask import request, session


def token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe(18)))


def has_current_token() -> bool:
    """False on a page from before a restart, or from before the latest sign-in."""
    given = request.form.get("csrf", "")
    return "csrf" in session and hmac.compare_digest(given.encode(), token().encode())


def is_same_origin() -> bool:
    """Whether the browser says that our page sent this. No page can forge these headers."""
    if site := request.headers.get("Sec-Fetch-Site"):  # sent only over TLS and to localhost
        return site == "same-origin"
    origin = request.origin
    return bool(origin) and origin in (f"http://{request.host}", session.get("origin"))


def is_cross_origin() -> bool:
    """Whether the browser says that another site sent this, or another port of this host."""
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
