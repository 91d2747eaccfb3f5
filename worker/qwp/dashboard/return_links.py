"""Links back to where a visitor was. They come from the request, so only our pages are allowed."""

import re

import flask
from flask import request

_RELATIVE = re.compile(r"\.(/[a-z-]*)(\?[!-~]*)?")


def is_page(link: str) -> bool:
    found = _RELATIVE.fullmatch(link)
    return found is not None and flask.current_app.url_map.bind("").test(found[1], "GET")


def page_or_overview(link: str) -> str:
    return link if is_page(link) else "./"


def referring_page() -> str:
    """The page whose button was pressed."""
    path, mark, query = (request.referrer or "").partition("?")
    return page_or_overview(f"./{path.rpartition('/')[2]}{mark}{query}")
