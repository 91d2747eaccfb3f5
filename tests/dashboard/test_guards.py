import re
import subprocess
import sys

import pytest

from qwp.admin import failures
from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from tests.support.php_jobs import entry, fill, ids_in

JOB = entry("a")
KEY = failures.key_of(JOB.encode())
PAGES = ["/", "/workers", "/queue?queue=emails", "/failed?queue=emails"]
PAGES.append(f"/job?queue=emails&key={KEY}")
CHANGES = [
    "/pause?queue=emails",
    "/resume?queue=emails",
    "/restart?worker=x",
    "/restart-all",
    *(f"/{action}?queue=emails&key={KEY}" for action in ("retry", "delete")),
    *(f"/{action}-all?queue=emails&through={KEY}" for action in ("retry", "delete")),
]


@pytest.fixture
def visit(settings, redis_server, store):
    fill(redis_server, "emails:failed", [JOB])
    store.queues.discover()
    sites = []

    def visitor(password="", read_only=False):
        sites.append(Site(settings, password, read_only))
        return create_app(sites[-1]).test_client()

    yield visitor
    for site in sites:
        site.store.close()


def token(visitor, path):
    return re.search(r'name="csrf" value="(.+?)"', visitor.get(path).text)[1]


def sign_in(visitor, password, path="/sign-in", **options):
    form = {"csrf": token(visitor, "/sign-in"), "password": password}
    return visitor.post(path, data=form, **options)


def test_changes_need_the_visitors_own_token(visit, redis_server):
    visitor = visit()
    another = token(visitor.application.test_client(), "/")
    own = token(visitor, "/")
    for path in CHANGES:
        for form in {}, {"csrf": ""}, {"csrf": "é"}, {"csrf": another}:
            assert visitor.post(path, data=form).status_code == 403
        assert visitor.get(path).status_code == 405
    assert ids_in(redis_server, "emails:failed") == ["a"]
    assert {visitor.post(path, data={"csrf": own}).status_code for path in CHANGES} == {303}
    assert ids_in(redis_server, "emails:pending") == ["a"]


def test_read_only_has_no_buttons_and_refuses_changes(visit, redis_server):
    visitor = visit("secret", read_only=True)
    sign_in(visitor, "secret")
    for path in PAGES:
        page = visitor.get(path)
        assert page.status_code == 200
        assert not re.search(r">(Pause|Retry|Delete|Restart)[ a-z]*</button>", page.text)
    for path in CHANGES:
        refusal = visitor.post(path, data={"csrf": token(visitor, "/")})
        assert refusal.status_code == 403
        assert "This dashboard is read-only" in refusal.text
    assert ids_in(redis_server, "emails:failed") == ["a"]


def test_a_password_guards_all_but_health(visit, redis_server):
    visitor = visit("secret")
    form = {"csrf": token(visitor, "/sign-in")}
    for answer in [*map(visitor.get, PAGES), *(visitor.post(p, data=form) for p in CHANGES)]:
        assert answer.location.startswith("./sign-in")
    assert ids_in(redis_server, "emails:failed") == ["a"]
    redis_server.stop()
    assert visitor.get("/healthz", headers={"Host": "pod.example:8080"}).status_code == 200


def test_wrong_passwords_are_limited(visit):
    visitor = visit("secret")
    assert {sign_in(visitor, "wrong").status_code for _ in range(10)} == {403}
    assert sign_in(visitor, "secret").status_code == 429
    assert sign_in(visitor, "secret", environ_base={"REMOTE_ADDR": "127.0.0.2"}).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "led_to"),
    [("./workers", "./workers"), ("//other.example", "./"), ("https://other.example", "./")],
)
def test_signing_in_leads_only_to_our_pages(visit, wanted, led_to):
    assert sign_in(visit("secret"), "secret", f"/sign-in?next={wanted}").location == led_to


def test_the_cookie_is_secure_behind_tls(visit):
    answer = sign_in(visit("secret"), "secret", headers={"Origin": "https://jobs.example"})
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(answer.headers["Set-Cookie"].split("; "))


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("127.0.0.1", 200),
        ("[::1]:8080", 200),
        ("other.example:8080", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost.other.example", 403),
    ],
)
def test_without_a_password_only_loopback_names_are_served(visit, host, status):
    answer = visit().get("/", headers={"Host": host})
    assert answer.status_code == status
    assert ("emails" in answer.text) == (status == 200)
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_wrong_url_parameters_get_a_readable_page(visit):
    visitor = visit()
    for page in "0", "-3", "x", "9" * 30:
        assert "send_invoice" in visitor.get(f"/failed?queue=emails&page={page}").text
    assert "no queue named typo" in visitor.get("/failed?queue=typo").text
    assert "no longer in failed" in visitor.get("/job?queue=emails&key=0").text


def test_listening_beyond_loopback_needs_a_password(start_dashboard):
    dashboard = start_dashboard("--host=0.0.0.0", password=" ")
    assert dashboard.process.wait(60) == 2
    assert "set QUEUE_DASHBOARD_PASSWORD" in dashboard.log


def test_a_port_that_is_taken_is_an_error(start_dashboard, redis_server):
    dashboard = start_dashboard(f"--port={redis_server.port}")
    assert dashboard.process.wait(60) == 1
    assert "already in use" in dashboard.log


def test_without_the_extra_help_works_and_the_command_says_what_to_install():
    program = "import sys; sys.modules['flask'] = None; from qwp.cli import main; main()"
    help_text, refusal = (
        subprocess.run([sys.executable, "-c", program, word], capture_output=True, text=True)
        for word in ("--help", "dashboard")
    )
    assert "dashboard" in help_text.stdout
    assert refusal.returncode == 1
    assert "needs the `dashboard` extra" in refusal.stderr
