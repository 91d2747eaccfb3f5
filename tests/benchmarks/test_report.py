import shutil

import pytest
from click.testing import CliRunner

from benchmarks import report, results
from benchmarks.__main__ import main
from benchmarks.harness import ROOT, BenchmarkError

STARTUP = {"start to first job (s)": [0.8, 0.9, 0.2]}
IO = {"sync (jobs/s)": [3040], "async (jobs/s)": [1600]}


@pytest.fixture
def page(tmp_path):
    return shutil.copy(ROOT / "docs/benchmarks.md", tmp_path / "page.md")


def result(figures):
    return results.Result(figures, "a machine", "2030-01-02", 1)


def run_report(page, *names, **saved):
    file = page.with_name("results.json")
    for name, figures in saved.items():
        results.save(file, name, result(figures))
    return CliRunner().invoke(main, ["--report", f"--page={page}", f"--results={file}", *names])


def test_reporting_one_scenario_changes_only_its_rows_and_its_machine(page):
    def others(text):
        return [
            line for line in text.splitlines() if "`startup`" not in line and " GiB" not in line
        ]

    before = page.read_text()
    assert run_report(page, "startup", startup=STARTUP, io=IO).exit_code == 0

    after = page.read_text()
    assert others(after) == others(before)
    assert [line for line in after.splitlines() if "`startup`" in line] == [
        "| Start-up: to the first job | 0.80 s | under 0.7 s: MISSED | `startup` |",
        "- 2030-01-02, on a machine: `startup`",
    ]


def test_each_figure_of_a_row_has_its_own_verdict(page):
    run_report(page, io=IO)
    assert "| 95.0 / 50.0% | at least 90%: met / MISSED | `io` |" in page.read_text()


def test_a_scenario_with_a_table_of_its_own_replaces_that_table(page):
    figures = {
        "push (µs/job)": [40],
        "push_many (µs/job)": [2],
        "reserve and settle, concurrency 1 (µs/job)": [60],
        "reserve and settle, concurrency 32 (µs/job)": [8],
    }
    lines = len(page.read_text().splitlines())
    report.write_page(page, {"redis-cpu": result(figures)})

    assert "| 1 | `push` | 100 | 5,000 |" in page.read_text()
    assert "| 32 | `push_many` | 10.0 | 50,000 |" in page.read_text()
    assert len(page.read_text().splitlines()) <= lines + 1  # one more line names the machine


def test_a_scenario_that_was_not_run_is_named(page):
    outcome = run_report(page, "startup", "io", startup=STARTUP)
    assert outcome.exit_code == 1 and "no results for io" in outcome.output


def test_results_that_lack_a_figure_leave_the_page_as_it_was(page):
    before = page.read_text()
    with pytest.raises(BenchmarkError, match="the saved io has no 'sync"):
        report.write_page(page, {"startup": result(STARTUP), "io": result({})})
    assert page.read_text() == before


def test_a_lost_marker_costs_no_prose(page):
    page.write_text(page.read_text().replace("<!-- end -->\n\n## Limits", "## Limits"))
    with pytest.raises(BenchmarkError, match="generated: other figures"):
        report.write_page(page, {"io": result(IO)})
