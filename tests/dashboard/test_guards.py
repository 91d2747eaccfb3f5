import re
import subprocess
import sys
import time
from types import SimpleNamespace

import flask
import pytest

from qwp.admin import failures
from qwp.dashboard.access import cookies, guard, sign_ins
from qwp.dashboard.app import create_app
from qwp.dashboard.site import Site
from tests.support.php_jobs import entry, fill, ids_in

JOB = entry("a")
KEY = failures.key_of(JOB.encode())
PAGES = ["/", "/workers", "/queue?queue=emails", "/failed?queue=emails"]
PAGES.append(f"/job?queue=emails&key={KEY}")
OUR_PAGE = {"Sec-Fetch-Site": "same-origin"}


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


def routes(visitor):
    """The method, a path and the endpoint of every route that the application has."""
    for rule in visitor.application.url_map.iter_rules():
        choice = re.search(r"<any\((.+?)\):\w+>", rule.rule)
        for word in choice[1].split(", ") if choice else ["1"]:
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield method, re.sub(r"<.+?>", word, rule.rule), rule.endpoint


def watch_changes(visitor):
    """Replace every view that is not for reading, and add one as a newcomer would.

    Returns a function that requests them all, and gives the answers and the paths that got through.
    """
    app, reached = visitor.application, set()
    app.add_url_rule("/newcomer", "newcomer", lambda: "", methods=["POST", "DELETE"])
    changes = [
        (method, path)
        for method, path, endpoint in routes(visitor)
        if method != "GET" and endpoint not in ("sign_in", "sign_out")
    ]
    assert {("POST", "/pause"), ("POST", "/delete-all"), ("DELETE", "/newcomer")} <= set(changes)

    @app.before_request  # which runs only if the guard has let the request through
    def in_place_of_the_view():
        if (flask.request.method, flask.request.path) in changes:
            reached.add(flask.request.path)
            return ""

    def request_all(**options):
        reached.clear()
        answers = [visitor.open(path, method=method, **options) for method, path in changes]
        return answers, set(reached)

    request_all.paths = {path for _, path in changes}
    return request_all


def statuses(answers):
    return {answer.status_code for answer in answers}


def test_every_change_needs_the_visitors_own_token(visit):
    visitor = visit()
    request_all = watch_changes(visitor)
    answers, reached = request_all(data={"csrf": ""})  # before it has a token at all
    assert (statuses(answers), reached) == ({403}, set())
    another = token(visitor.application.test_client(), "/")
    own = token(visitor, "/")
    for form in {}, {"csrf": ""}, {"csrf": "é"}, {"csrf": another}:
        answers, reached = request_all(data=form)
        assert (statuses(answers), reached) == ({403}, set())
    assert not request_all(data={"csrf": another}, headers=OUR_PAGE)[1]
    assert not request_all(data={"csrf": own}, headers={"Sec-Fetch-Site": "same-site"})[1]
    assert request_all(data={"csrf": own})[1] == request_all.paths
    assert visitor.get("/pause?queue=emails").status_code == 405


def test_read_only_has_no_buttons_and_refuses_every_change(visit):
    visitor = visit("secret", read_only=True)
    app = visitor.application
    app.add_url_rule("/harmless", "harmless", guard.changes_nothing(lambda: ""), methods=["POST"])
    request_all = watch_changes(visitor)
    sign_in(visitor, "secret")
    for path in PAGES:
        page = visitor.get(path)
        assert page.status_code == 200
        assert not re.search(r">(Pause|Retry|Delete|Restart)[ a-z]*</button>", page.text)
    answers, reached = request_all(data={"csrf": token(visitor, "/")})
    views = {path: app.view_functions[endpoint] for _, path, endpoint in routes(visitor)}
    assert reached == {path for path, view in views.items() if view in guard._allowed_read_only}
    assert "/harmless" in reached
    assert not any(re.search("pause|resume|restart|retry|delete|run", path) for path in reached)
    refusals = [answer for answer in answers if answer.request.path not in reached]
    assert statuses(refusals) == {403}
    assert all("This dashboard is read-only" in refusal.text for refusal in refusals)
    assert not request_all()[1]


def test_a_password_guards_all_but_health(visit, redis_server):
    visitor = visit("secret")
    request_all = watch_changes(visitor)
    answers, reached = request_all(data={"csrf": token(visitor, "/sign-in")})
    assert not reached
    for method, path, endpoint in routes(visitor):
        if method == "GET" and endpoint not in ("healthz", "static", "sign_in"):
            answers.append(visitor.get(path))
    assert all(answer.location.startswith("./sign-in") for answer in answers)
    redis_server.stop()
    assert visitor.get("/healthz", headers={"Host": "pod.example:8080"}).status_code == 200


def cookie_of(answer):
    [cookie] = (each for each in answer.headers.getlist("Set-Cookie") if "Max-Age=0" not in each)
    return cookie


def test_signing_out_ends_every_copy_of_the_cookie_and_no_other_sign_in(visit, redis_server):
    visitor = visit("secret")
    colleague, copy = map(visitor.application.test_client, (True, False))
    sign_in(colleague, "secret")
    headers = {"Cookie": cookie_of(sign_in(visitor, "secret")).partition(";")[0]}
    form = {"csrf": token(visitor, "/")}
    assert copy.get("/", headers=headers).status_code == 200
    visitor.post("/sign-out", data=form)
    sign_in(visitor, "secret")  # which must not revive it
    assert copy.get("/", headers=headers).location.startswith("./sign-in")
    delete = copy.post(f"/delete?queue=emails&key={KEY}", data=form, headers=headers)
    assert delete.location.startswith("./sign-in")
    assert ids_in(redis_server, "emails:failed") == ["a"]
    assert colleague.get("/").status_code == 200


@pytest.mark.parametrize(("headers", "status"), [({}, 200), ({"X-Refresh": "1"}, 303)])
def test_a_click_prolongs_a_sign_in_but_a_refresh_does_not(visit, monkeypatch, headers, status):
    visitor, now = visit("secret"), time.time()
    sign_in(visitor, "secret")
    for module in cookies, guard:
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: now))
    now += sign_ins.IDLE_LIMIT * 0.75
    assert visitor.get("/", headers=headers).status_code == 200
    now += sign_ins.IDLE_LIMIT * 0.75
    assert visitor.get("/").status_code == status


@pytest.mark.parametrize(
    ("headers", "works"),
    [
        (OUR_PAGE, True),
        ({"Origin": "http://localhost"}, True),  # over plain HTTP, browsers send only this
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Origin": "http://localhost", "Sec-Fetch-Site": "cross-site"}, False),
        ({}, False),
    ],
)
def test_only_our_own_page_signs_in_or_out_with_an_old_token(visit, headers, works):
    visitor = visit("secret")
    form = {"csrf": "old", "password": "secret"}
    assert visitor.post("/sign-in", data=form, headers=headers).status_code == (
        303 if works else 403
    )
    assert (visitor.get("/").status_code == 200) == works
    if not works:
        sign_in(visitor, "secret")
    visitor.post("/sign-out", data={"csrf": "old"}, headers=headers)
    assert (visitor.get("/").status_code == 303) == works


def test_an_old_page_is_no_dead_end_behind_a_plain_proxy_that_changes_the_host(visit):
    visitor, headers = visit("secret"), {"Origin": "http://jobs.example"}
    again = visitor.post("/sign-in", data={"csrf": "old", "password": "secret"}, headers=headers)
    assert "Enter the password again" in again.text
    form = {"csrf": re.search(r'name="csrf" value="(.+?)"', again.text)[1], "password": "secret"}
    assert visitor.post("/sign-in", data=form, headers=headers).location == "./"
    assert visitor.post("/sign-out", data={"csrf": "old"}, headers=headers).location == "./sign-in"


def test_runs_on_random_ports_leave_few_cookies_and_spare_a_sign_in(visit):
    guarded, jar = visit("secret"), {}

    def keep_cookies(answer):
        for cookie in answer.headers.getlist("Set-Cookie"):
            name, value = cookie.partition(";")[0].split("=")
            jar.pop(name, None)
            if value:
                jar[name] = value

    def get(app, port):
        headers = {"Cookie": "; ".join(map("=".join, jar.items()))}
        return app.test_client(use_cookies=False).get(f"http://localhost:{port}/", headers=headers)

    keep_cookies(sign_in(guarded, "secret"))
    app = visit().application
    for port in range(9000, 9040):
        app.secret_key = f"the key of run {port}"
        keep_cookies(get(app, port))
    assert len(jar) == 1 + cookies.MOST_OF_A_KIND
    assert get(guarded.application, 80).status_code == 200


@pytest.mark.parametrize(
    ("referrer", "led_to"),
    [
        ("https://ops.example/jobs/failed?queue=a/b&page=2", "./failed?queue=a/b&page=2"),
        ("https://ops.example/jobs/", "./"),
        ("https://ops.example/jobs/pause?queue=emails", "./"),
        ("", "./"),
    ],
)
def test_a_button_pressed_too_late_leads_back_to_its_page(visit, referrer, led_to):
    visitor = visit("secret")
    form = visitor.post("/pause?queue=emails", headers={"Referer": referrer}).location[1:]
    assert "nothing was changed" in visitor.get(form).text
    assert sign_in(visitor, "secret", form).location == led_to


def test_wrong_passwords_are_limited(visit):
    visitor = visit("secret")
    assert {sign_in(visitor, "wrong").status_code for _ in range(10)} == {403}
    assert sign_in(visitor, "secret").status_code == 429
    assert sign_in(visitor, "secret", environ_base={"REMOTE_ADDR": "127.0.0.2"}).status_code == 303


@pytest.mark.parametrize(
    ("wanted", "led_to"),
    [
        ("./workers", "./workers"),
        ("./pause", "./"),
        ("//other.example", "./"),
        ("https://other.example", "./"),
    ],
)
def test_signing_in_leads_only_to_our_pages(visit, wanted, led_to):
    assert sign_in(visit("secret"), "secret", f"/sign-in?next={wanted}").location == led_to


def test_the_cookie_is_secure_behind_tls(visit):
    answer = sign_in(visit("secret"), "secret", headers={"Origin": "https://jobs.example"})
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(cookie_of(answer).split("; "))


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


def test_a_missing_parameter_is_named(visit):
    visitor = visit()
    answer = visitor.post("/pause", data={"csrf": token(visitor, "/")})
    assert answer.status_code == 400
    assert "“queue” is missing" in answer.text


def test_a_change_that_redis_does_not_answer_is_called_unknown(visit, redis_server, caplog):
    visitor = visit()
    form, headers = {"csrf": token(visitor, "/")}, {"Referer": "http://localhost/workers"}
    redis_server.stop()
    answer = visitor.post("/restart-all", data=form, headers=headers)
    assert "unknown whether" in answer.text
    assert '<a href="./workers">Back to the page' in answer.text
    assert "unknown whether" in caplog.text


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
