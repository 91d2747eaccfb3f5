"""The operator's HTTP port: metrics and probes."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from prometheus_client import generate_latest


async def serve(port: int, healthy: Callable[[], bool], ready: Callable[[], bool]) -> None:
    """Runs on the event loop of the watches, so /healthz stops answering if that is stuck."""

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await asyncio.to_thread(generate_latest), headers=headers)

    async def probe(request: web.Request) -> web.Response:
        ok = healthy() if request.path == "/healthz" else ready()
        return web.Response(text="ok\n") if ok else web.Response(status=503, text="not ok\n")

    app = web.Application()
    app.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", probe), web.get("/readyz", probe)]
    )
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, port=port).start()
