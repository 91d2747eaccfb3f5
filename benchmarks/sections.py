"""The parts of docs/benchmarks.md that belong to the main scenarios, each by its marker's name."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.results import Result
from benchmarks.scenarios import SCENARIOS, deployed, footprint, shards, speed
from benchmarks.scenarios.release import RELEASED, TODAY
from benchmarks.tables import ROW_HEADERS, cells, markdown, number, span

# A plot's panels by their titles, and each panel's bars: a label, and its value in every round.
Panels = dict[str, dict[str, list[float]]]


class Section(NamedTuple):
    parts: dict[str, str]
    plot: Panels | None = None


def label(contender: str) -> str:
    """In Python's words: "qwp sync" becomes "qwp, def"."""
    return contender.replace(" async", ", async def").replace(" sync", ", def")


def rate_and_range(result: Result, contender: str, concurrency: int) -> str:
    name = speed.rate_name(contender, concurrency)
    rate, rounds = number(result.medians[name]), result.figures[name]
    return f"{rate} ({span(rounds)})" if len(rounds) > 1 else rate


def rate_panels(result: Result, contenders: Sequence[str]) -> Panels:
    return {
        f"Jobs a second at concurrency {concurrency}": {
            label(each): result.figures[speed.rate_name(each, concurrency)] for each in contenders
        }
        for concurrency in speed.CONCURRENCIES
    }


def targets(name: str, result: Result) -> str:
    return markdown(ROW_HEADERS, [cells(row, result.medians) for row in SCENARIOS[name].rows])


def network(result: Result) -> Section:
    medians, contenders = result.medians, [" ".join(each) for each in speed.CONTENDERS]

    def figure(contender: str, concurrency: int, what: str) -> float:
        return medians[f"{contender}, concurrency {concurrency}, {what}"]

    rates, costs = [], []
    for contender in contenders:
        push = medians[f"{contender.split()[0]} push, Redis (µs/job)"]
        rates.append([label(contender), f"{figure(contender, 1, 'log (lines/job)'):.0f}"])
        costs.append([label(contender), number(push)])
        for concurrency in speed.CONCURRENCIES:
            rates[-1] += [
                rate_and_range(result, contender, concurrency),
                number(figure(contender, concurrency, "round trip (ms)")),
                number(figure(contender, concurrency, "limit (jobs/s)")),
            ]
            job = figure(contender, concurrency, "Redis (µs/job)")
            costs[-1] += [number(job), number(push + job)]
    rate_headers, cost_headers = ["", "log lines a job"], ["µs", "a push"]
    for concurrency in speed.CONCURRENCIES:
        rate_headers += [f"jobs/s at concurrency {concurrency}", "round trip, ms", "limit"]
        cost_headers += [f"a job at concurrency {concurrency}", "with its push"]
    return Section(
        {
            "network": f"{markdown(rate_headers, rates)}\n\n{targets('network', result)}",
            "network, Redis's time": markdown(cost_headers, costs),
        },
        rate_panels(result, contenders),
    )


def loopback(result: Result) -> Section:
    contenders = [*(" ".join(each) for each in speed.CONTENDERS), "bare loop"]
    headers = ["", *(f"jobs/s at concurrency {each}" for each in speed.CONCURRENCIES)]
    rows = [
        [label(contender), *(rate_and_range(result, contender, n) for n in speed.CONCURRENCIES)]
        for contender in contenders
    ]
    return Section({"loopback": f"{markdown(headers, rows)}\n\n{targets('loopback', result)}"})


def redis_time(result: Result) -> Section:
    def costs(setting: str, side: str) -> str:
        figures = (f"{setting}, {side}, {what} (µs)" for what in ("a push", "its job"))
        return " + ".join(number(result.medians[name]) for name in figures)

    rows = []
    for setting in deployed.SETTINGS:
        shares = (cells(target, result.medians) for target in deployed.release_targets(setting))
        verdicts = (f"{figure} ({verdict})" for _, figure, verdict in shares)
        rows.append([setting, costs(setting, RELEASED), costs(setting, TODAY), *verdicts])
    headers = "µs for a push + its job", RELEASED, TODAY, "today's share", "today's rate"
    return Section({"redis-time": markdown(headers, rows)})


def redis_cpu(result: Result) -> Section:
    rows = []
    for concurrency in speed.CONCURRENCIES:
        for method in speed.PUSHES:
            microseconds = footprint.push_and_job_us(result.medians, method, concurrency)
            figures = number(microseconds), number(round(1e6 / microseconds / 2, -2))
            rows.append([str(concurrency), f"`{method}`", *figures])
    headers = "concurrency", "pushed with", "µs for a push and its job", "jobs/s on half a core"
    return Section({"redis-cpu": markdown(headers, rows)})


def cluster(result: Result) -> Section:
    columns = {
        "Redis's µs a job": "Redis (µs/job)",
        "a worker's µs": "worker (µs/job)",
        "bytes": "network (bytes/job)",
        "100,000 a second: primaries": "100,000 a second (primaries)",
        "worker cores": "100,000 a second (worker cores)",
        "Gbit/s": "100,000 a second (Gbit/s)",
    }

    def cell(case: str, figure: str) -> str:
        value = result.medians[f"{case}, {figure}"]
        return f"{value:.0f}" if "primaries" in figure else number(value)

    rows = [[c.name, *(cell(c.name, each) for each in columns.values())] for c in shards.CASES]
    return Section({"shards": f"{markdown(['', *columns], rows)}\n\n{targets('shards', result)}"})


SECTIONS: dict[str, Callable[[Result], Section]] = {
    "network": network,
    "loopback": loopback,
    "redis-time": redis_time,
    "redis-cpu": redis_cpu,
    "shards": cluster,
}
