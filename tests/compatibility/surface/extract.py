"""The public surface of a version, as lines of text.

A line holds one promise. What can grow without harm, such as optional parameters, choices and
keys, gets a line for each item. What can't, such as the required parameters or a metric's labels,
shares one line, so that adding to it shows as a change.
"""

from tests.compatibility.surface import running, schemas
from tests.support.releases import ROOT


def extract(version, redis):
    """The name of a file in recorded/ -> its lines. `redis` is a client of the version's Redis."""
    with running.busy_worker(version, redis) as port:
        program = "tests.compatibility.surface.imported"
        imported = version.python("-m", program, version.root, cwd=ROOT)
        surface = imported | {
            "metrics": [*running.worker_metrics(port), *running.operator_metrics(version)],
            "routes": [*imported["routes"], *running.worker_routes(port)],
            "variables": [
                *imported["variables"],
                *running.variables_for_programs(version),
                *schemas.image_variables(version.root),
            ],
            "resource": schemas.resource(version.root),
            "chart": schemas.chart(version.root),
        }
        return {name: set(lines) for name, lines in surface.items()}
