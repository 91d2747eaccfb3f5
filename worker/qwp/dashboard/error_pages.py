"""Errors and refusals, as pages."""

import flask
from werkzeug.exceptions import HTTPException

from qwp.errors import RedisError


def install(app: flask.Flask) -> None:
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(RedisError, _redis_failed)


def _refused(error: HTTPException) -> tuple[str, int]:
    page = flask.render_template("error.html", title=error.name, message=error.description)
    return page, error.code or 500


def _redis_failed(error: RedisError) -> tuple[str, int]:
    retries = flask.request.method == "GET"
    page = flask.render_template(
        "error.html", title="Redis cannot be used", message=str(error), live=retries
    )
    return page, 503
