"""Saying what a change did: in the log, and to the tab that asked for it."""

import logging
from typing import Literal

import flask
from flask import request
from werkzeug import Response

from qwp.admin.display import clip
from qwp.dashboard.resent_requests import ACTION_ID

log = logging.getLogger("qwp")

Tone = Literal["good", "warn", "bad"]


def redirect_after_change(
    message: str, back_to: str, tone: Tone = "good", **log_fields: object
) -> Response:
    """End a request that has made a change, or has refused to.

    A good notice goes by itself, and the others stay until they are dismissed.
    """
    message = clip(message, 1000)
    fields = {"action": request.path.strip("/"), "queue": request.args.get("queue")}
    fields |= {"client": request.remote_addr}
    level = logging.INFO if tone == "good" else logging.WARNING
    log.log(level, "dashboard: %s", message, extra=fields | log_fields)
    if ACTION_ID in request.headers:
        # Our script is told directly. All tabs share a cookie, and the next page may fail to load.
        response = flask.jsonify(message=message, tone=tone, location=back_to)
        response.headers["X-Notice"] = tone
        return response
    flask.flash(clip(message, 300), tone)  # a cookie is small
    return flask.redirect(back_to, 303)
