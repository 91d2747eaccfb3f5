"""The dashboard's routes."""

import gc
import re
from unittest import mock

import flask
from click.testing import CliRunner


def routes(main):
    """Run `qwp dashboard` up to where it would serve, and ask its application."""
    found = []

    def find_application():
        found.extend(each for each in gc.get_objects() if type(each) is flask.Flask)

    with mock.patch("waitress.server.BaseWSGIServer.run", side_effect=find_application):
        result = CliRunner().invoke(main, ["dashboard", "--port=0"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    [application] = found
    for rule in application.url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield from (f"dashboard: {method} {path}" for path in _paths(rule.rule))


def _paths(rule):
    """/<any(pause, resume):action> is two paths. The name of a variable is no part of a path."""
    if choice := re.search(r"<any\((.+?)\):\w+>", rule):
        return [rule.replace(choice[0], word.strip()) for word in choice[1].split(",")]
    return [re.sub(r"<.+?>", "*", rule)]
