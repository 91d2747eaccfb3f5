"""Saying what a change did: in the log, and on the page that follows."""

import logging
from typing import Literal

import flask
from werkzeug import Response

from qwp.admin.display import clip

log = logging.getLogger("qwp")

Tone = Literal["good", "warn", "bad"]


def redirect_after_change(message: str, back_to: str, tone: Tone = "good") -> Response:
    """End a request that has made a change, or has refused to."""
    message = clip(message, 300)  # it travels in a cookie
    log.info("dashboard: %s", message, extra={"client": flask.request.remote_addr})
    flask.flash(message, tone)
    return flask.redirect(back_to, 303)
