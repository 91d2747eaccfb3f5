"""The Flask application: its pages, and what templates may call."""

import flask

from qwp.admin import activity, display, record_text
from qwp.dashboard import error_pages, resent_requests
from qwp.dashboard.access import guard
from qwp.dashboard.failed import failed_pages
from qwp.dashboard.following import record_pages
from qwp.dashboard.overview import pages
from qwp.dashboard.schedules import schedule_pages
from qwp.dashboard.site import Site, link
from qwp.dashboard.waiting import read_pages, search_pages, waiting_actions, waiting_pages


def create_app(site: Site) -> flask.Flask:
    app = flask.Flask(__name__)
    app.extensions["qwp"] = site
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        number="{:,}".format,
        counted=display.counted,
        clip=display.clip,
        duration=display.duration,
        timestamp=display.timestamp,
    )
    app.jinja_env.globals.update(
        link=link,
        activity=activity,
        record_text=record_text,
        read_only=site.read_only,
        has_password=bool(site.password),
        redis=f"{site.store.address} {site.settings.key_prefix}".strip(),
    )
    guard.install(app, site)
    app.register_blueprint(resent_requests.blueprint)
    error_pages.install(app)
    waiting = read_pages, search_pages, waiting_pages, waiting_actions
    for module in pages, failed_pages, record_pages, schedule_pages, *waiting:
        app.register_blueprint(module.blueprint)

    @app.get("/healthz")
    def healthz() -> flask.Response:
        # Healthy even when Redis is down: a restart would not help, and the pages show the error.
        return flask.Response("ok\n", mimetype="text/plain")

    return app
