"""Giving a change's first answer to a browser that sends it again.

If a connection drops before the answer, Chromium sends the request again without asking. Run twice,
a retry would report that its job had gone, and a restart would restart the new workers too.
"""

import threading
from collections import OrderedDict
from concurrent.futures import Future

import flask
from flask import g, request
from werkzeug import Response

ACTION_ID = "X-Action-Id"  # the script makes one up for each press of a button

_KEPT = 1000

_Answer = tuple[bytes, int, list[tuple[str, str]]]

_answers: OrderedDict[tuple[str, str], Future[_Answer]] = OrderedDict()
_lock = threading.Lock()

# Register it after the guard is installed, so that a resent request is checked too.
blueprint = flask.Blueprint("resent_requests", __name__)


@blueprint.before_app_request
def _repeat_answer() -> Response | None:
    if request.method != "POST" or not (action_id := request.headers.get(ACTION_ID)):
        return None
    own: Future[_Answer] = Future()
    with _lock:
        first = _answers.setdefault((action_id[:100], request.full_path[:1000]), own)
        if len(_answers) > _KEPT:
            _answers.popitem(last=False)
    if first is not own:
        return flask.Response(*first.result())  # waits, if the first is still running
    g.answer = own
    return None


@blueprint.after_app_request  # Flask also runs this on the page for an exception
def _keep_answer(response: Response) -> Response:
    if answer := g.pop("answer", None):
        answer.set_result((response.get_data(), response.status_code, list(response.headers)))
    return response
