"""How someone has arranged a page. It is kept in the URL, so links and buttons must pass it on."""

from flask import request

from qwp.dashboard.site import link

_OPTIONS = "span", "sort", "filter"


def link_keeping_options(endpoint: str, **arguments: str | bool) -> str:
    """As `link`, with this request's options. An argument replaces one, or if empty drops it."""
    kept: dict[str, str | bool] = {name: request.args.get(name, "") for name in _OPTIONS}
    return link(endpoint, **kept | arguments)
