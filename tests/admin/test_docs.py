import json
import shlex

from tests.support.manual import ROOT, blocks
from tests.support.php_jobs import entry, fill, ids_in

PAGE = (ROOT / "docs/commands.md").read_text()


def test_the_examples_run_and_do_what_the_page_says(qwp_cli, redis_server, tmp_path):
    (tmp_path / "handlers.py").write_text("HANDLERS = {'send_invoice': lambda payload: None}")
    fill(redis_server, "emails:failed", [entry("a", last_error="Connection refused"), entry("b")])
    fill(redis_server, "emails:exhausted", [entry("c")])
    fill(redis_server, "emails:processing", [entry("d")])
    for line in "".join(blocks("docs/commands.md", "sh")).splitlines():
        result = qwp_cli(*shlex.split(line)[1:], input="")
        assert result.returncode == 0, (line, result.stdout, result.stderr)
    assert ids_in(redis_server, "emails:pending") == ["a", "d"]
    assert ids_in(redis_server, "emails:exhausted") == []
    for field in json.loads(qwp_cli("stats", "--json").stdout)["queues"]["emails"]:
        assert f"`{field}`" in PAGE
