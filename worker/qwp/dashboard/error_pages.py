"""Errors and refusals, as pages."""

import logging
from urllib.parse import urlsplit

import flask
from flask import request
from werkzeug import Response
from werkzeug.exceptions import BadRequestKeyError, HTTPException, MethodNotAllowed, NotFound

from qwp.dashboard.return_links import is_page, referring_page
from qwp.errors import RedisError

log = logging.getLogger("qwp")

_TITLES = {
    400: "Bad address",
    403: "Refused",
    404: "Not found",
    405: "Refused",
    409: "Broken queue",
}


def install(app: flask.Flask) -> None:
    app.url_map.merge_slashes = False  # its redirect is absolute, and would leave a proxy's prefix
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(RedisError, _redis_failed)


def _refused(error: HTTPException) -> Response | tuple[str, int]:
    if depth := _depth():
        return flask.redirect("../" * depth + _top_level_page(), 303)
    status = error.code or 500
    return _page(_TITLES.get(status, error.name), _explain(error)), status


def _depth() -> int:
    """How far below our pages the browser is. Their relative links would not work from there."""
    as_sent = request.environ["REQUEST_URI"]  # to a browser, %2F is not a slash
    path = as_sent.partition("?")[0] if as_sent.startswith("/") else urlsplit(as_sent).path
    return path.count("/") - 1


def _top_level_page() -> str:
    """`failed` for /failed/. Anything else gets an address that is unknown too, but not nested."""
    query = request.query_string.decode(errors="replace")
    page = f"{request.path.strip('/')}?{query}".removesuffix("?")
    return page if is_page(f"./{page}") else "not-found"


def _explain(error: HTTPException) -> str:
    if isinstance(error, BadRequestKeyError):
        return f"The parameter “{error.args[0]}” is missing."
    if isinstance(error, MethodNotAllowed):
        return "This address cannot be used that way, so nothing was changed."
    if error.description == NotFound.description:
        return "The dashboard has no such page."
    return error.description or ""


def _redis_failed(error: RedisError) -> tuple[str, int]:
    changes = request.method == "POST"
    if changes:
        message = "dashboard: it is unknown whether %s was done: %s"
        log.warning(message, request.full_path, error, extra={"client": request.remote_addr})
    return _page("Redis cannot be used", str(error), live=not changes, in_doubt=changes), 503


def _page(title: str, message: str, **flags: bool) -> str:
    back = referring_page() if request.method == "POST" else "./"
    return flask.render_template("error.html", title=title, message=message, back=back, **flags)
