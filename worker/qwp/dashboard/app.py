"""The Flask application: its pages, what templates may call, and errors as pages."""

import flask
from werkzeug.exceptions import HTTPException

from qwp.admin import activity, display
from qwp.dashboard import failed_pages, guard, pages
from qwp.dashboard.site import Site, link
from qwp.errors import RedisError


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
        read_only=site.read_only,
        has_password=bool(site.password),
        redis=f"{site.store.address} {site.settings.key_prefix}".strip(),
    )
    guard.install(app, site)
    app.register_blueprint(pages.blueprint)
    app.register_blueprint(failed_pages.blueprint)

    @app.get("/healthz")
    def healthz() -> flask.Response:
        # Healthy even when Redis is down: a restart would not help, and the pages show the error.
        return flask.Response("ok\n", mimetype="text/plain")

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        page = flask.render_template("error.html", title=error.name, message=error.description)
        return page, error.code or 500

    @app.errorhandler(RedisError)
    def redis_failed(error: RedisError) -> tuple[str, int]:
        retries = flask.request.method == "GET"
        page = flask.render_template(
            "error.html", title="Redis cannot be used", message=str(error), live=retries
        )
        return page, 503

    return app
