"""The public surface of a version, as lines of text.

A line holds one promise. What can grow without harm, such as optional parameters, choices and
keys, gets a line for each item. What can't, such as the required parameters or a metric's labels,
shares one line, so that adding to it shows as a change.
"""

from tests.compatibility.surface import running, schemas
from tests.support.releases import ROOT


def extract(version, redis):
    """The name of a file in recorded/ -> its lines. `redis` is a client of the version's Redis."""
    imported = version.python("-m", "tests.compatibility.surface.imported", version.root, cwd=ROOT)
    commands_with_json = imported.pop("commands_with_json")
    with running.busy_worker(version, redis) as port:
        surface = imported | {
            "metrics": [*running.worker_metrics(port), *running.operator_metrics(version)],
            "routes": [*imported["routes"], *running.worker_routes(port)],
            "json": running.json_keys(version, commands_with_json),
            "variables": [
                *imported["variables"],
                *running.variables_for_programs(version),
                *schemas.image_variables(version.root),
            ],
            "table": running.table(version),
            "resource": schemas.resource(version.root),
            "chart": schemas.chart(version.root),
        }
        return {name: set(lines) for name, lines in surface.items()}
