import socket
import threading

import pytest

from qwp.telemetry.prometheus import EVENTS, OTHER, Metrics
from tests.monitoring.samples import get, outcome, promtool, series, total
from tests.support.wait import free_port


def scrape(*outcomes):
    metrics = Metrics()
    metrics.record(outcomes)
    return metrics.render().decode()


def test_attempts_are_counted_by_queue_name_and_status():
    text = scrape(outcome(), outcome(), outcome(status="failed_retry"), outcome(queue="sms"))
    assert total(text, "qwp_jobs_total", queue="emails", job_name="send", status="success") == 2
    assert total(text, "qwp_jobs_total", queue="emails", status="failed_retry") == 1
    assert total(text, "qwp_jobs_total", queue="sms") == 1
    assert "system_id" not in text


def test_buckets_are_cumulative_and_hold_their_bound():
    text = scrape(outcome(duration=0.25), outcome(duration=0.3), outcome(duration=9000.0))
    bounds = ("0.1", "0.25", "0.5", "3600.0", "+Inf")
    counts = [total(text, "qwp_job_duration_seconds_bucket", le=bound) for bound in bounds]
    assert counts == [0, 1, 2, 2, 3]
    assert total(text, "qwp_job_duration_seconds_sum") == pytest.approx(9000.55)


def test_an_unknown_wait_is_left_out_and_a_negative_one_is_zero():
    text = scrape(outcome(wait=None), outcome(wait=-600.0), outcome(wait=2.0))
    assert total(text, "qwp_job_wait_seconds_count") == 2
    assert total(text, "qwp_job_wait_seconds_sum") == 2


def test_counters_start_at_zero_so_that_rate_sees_their_first_increase():
    metrics = Metrics()
    metrics.start_at_zero(["emails"], ["send"])
    metrics.record([outcome(queue="discovered")])
    text = metrics.render().decode()
    for queue in ("emails", "discovered"):
        assert total(text, "qwp_jobs_total", queue=queue, status="failed_terminal") == 0
        assert total(text, "qwp_job_crashes_total", queue=queue) == 0
    assert total(text, "qwp_db_metrics_flushes_total", result="failure") == 0


def test_series_stay_bounded_and_totals_right_with_10000_names_in_1000_queues():
    metrics = Metrics()
    metrics.record(outcome(queue=f"q{n % 1000}", job_name=f"job{n}") for n in range(10_000))
    for n in range(1000):
        metrics.count("recovered", f"other-q{n}")
    text = metrics.render().decode()
    assert len(series(text)) < 6000
    assert total(text, "qwp_jobs_total") == total(text, "qwp_job_wait_seconds_count") == 10_000
    assert total(text, "qwp_jobs_recovered_total", queue=OTHER) == 1000


def test_a_flood_of_names_with_no_handler_leaves_a_real_job_its_label():
    flood = [outcome(job_name=f"junk{n}", status="failed_terminal") for n in range(10_000)]
    text = scrape(*flood, outcome(job_name="real"), outcome(job_name="real", status="failed_retry"))
    assert total(text, "qwp_jobs_total", job_name="real") == 2
    assert total(text, "qwp_jobs_total", job_name=OTHER) == 9900


def test_promtool_accepts_every_metric_and_odd_names_stay_text():
    odd = 'a"} 1\nqwp_forged{x="\\ç'
    metrics = Metrics()
    metrics.record([outcome(job_name=odd), outcome(job_name="x" * 100_000)])
    for event in EVENTS:
        metrics.count(event, "billing:eu", 3)
    text = metrics.render().decode()
    promtool("check", "metrics", input=text)
    assert total(text, "qwp_jobs_total", job_name=odd) == 1
    assert total(text, "qwp_jobs_total", job_name=OTHER) == 1
    assert total(text, "qwp_job_timeouts_total", queue="billing:eu") == 3


def test_probes_answer_while_a_scrape_and_a_silent_client_hang(monkeypatch):
    metrics, port = Metrics(), free_port()
    ready, scraping, release = threading.Event(), threading.Event(), threading.Event()
    monkeypatch.setattr(metrics, "render", lambda: scraping.set() or (release.wait() and b""))
    metrics.serve(port, lambda: True, ready.is_set)
    scraper = threading.Thread(target=get, args=(port, "/metrics"), daemon=True)
    scraper.start()
    with socket.create_connection(("127.0.0.1", port)):
        assert scraping.wait(60)
        assert [get(port, path)[0] for path in ("/healthz", "/readyz", "/x")] == [200, 503, 404]
        ready.set()
        assert get(port, "/readyz?verbose")[0] == 200
    release.set()
    scraper.join()


def test_a_taken_port_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        Metrics().serve(taken.getsockname()[1], lambda: True, lambda: True)
