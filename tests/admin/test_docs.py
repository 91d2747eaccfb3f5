import json
import shlex

from tests.support.manual import ROOT, Terminal, block, blocks
from tests.support.php_jobs import entry, fill, ids_in

PAGE = (ROOT / "docs/commands.md").read_text()


def test_the_examples_run_and_do_what_the_page_says(qwp_cli, redis_server, tmp_path):
    (tmp_path / "handlers.py").write_text("HANDLERS = {'send_invoice': lambda payload: None}")
    fill(redis_server, "emails:failed", [entry("a", last_error="Connection refused"), entry("b")])
    fill(redis_server, "emails:exhausted", [entry("c")])
    fill(redis_server, "emails:processing", [entry("d")])
    fill(redis_server, "emails:pending", [entry("9f1c0b7e", "send_newsletter")])
    delayed = {entry("e", last_error="connection refused"): 2**32, entry("f"): 2**32}
    redis_server.client.zadd("queue:emails:delayed", delayed)
    for line in "".join(blocks("docs/commands.md", "sh")).splitlines():
        result = qwp_cli(*shlex.split(line)[1:], input="")
        assert result.returncode == 0, (line, result.stdout, result.stderr)
    assert ids_in(redis_server, "emails:pending") == ["e", "a", "d"]
    assert redis_server.client.zcard("queue:emails:delayed") == 0
    assert ids_in(redis_server, "emails:exhausted") == []
    for field in json.loads(qwp_cli("stats", "--json").stdout)["queues"]["emails"]:
        assert f"`{field}`" in PAGE


def test_the_runbook_clears_a_flood_while_redis_is_full(redis_server, tmp_path, store):
    junk = [entry(n, "send_newsletter") for n in range(3)]
    fill(redis_server, "emails:pending", [entry("a"), *junk, entry("b", "send_newsletter", 1)])
    fill(redis_server, "emails:failed", junk)
    redis_server.client.zadd("queue:emails:delayed", dict.fromkeys(junk, 2**32))
    redis_server.client.config_set("maxmemory", 1)

    Terminal(tmp_path, {}, QUEUE_REDIS_URL=redis_server.url).run(
        block("docs/runbook.md", "sh", "flood")
    )

    assert ids_in(redis_server, "emails:pending") == ["a", "b"]
    assert [job["id"] for job in json.loads((tmp_path / "flood.json").read_text())] == list("012")
    view = store.snapshot(["emails"]).queues["emails"]
    assert (view.deleted_total, view.paused) == (9, False)
