"""`make soak`"""

import pickle
import shutil

import click

from e2e.soak import report
from e2e.soak.audit import audit
from e2e.soak.story import FULL, Soak
from e2e.support import providers
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator
from e2e.support.shell import ROOT

FOLDER = ROOT / "dist/soak"


@click.command(context_settings={"show_default": True})
@click.option("--jobs", type=click.IntRange(10_000, 3_000_000), default=FULL.jobs)
@click.option("--rate", type=click.IntRange(20, 10_000), default=FULL.rate, help="Jobs a second.")
@click.option("--rounds", type=click.IntRange(1, 20), default=FULL.rounds, help="Of disturbances.")
@click.option("--seed", default=FULL.seed, help="Chooses the jobs, and the order of faults.")
def main(**choices):
    """Run jobs through an upgrade, scaling, rollouts and faults, and account for every one."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    with providers.cluster("soak") as cluster, Namespace(cluster) as ns:
        soak = Soak(ns, Operator(cluster), FULL._replace(**choices), FOLDER)
        try:
            soak.run()
        except Exception:
            click.echo(ns.diagnostics())
            raise
        finally:
            (FOLDER / "facts.pickle").write_bytes(pickle.dumps(soak.facts))
            click.echo(f"The pods' logs and the facts are in {FOLDER}\n")
    problems = audit(soak.facts)
    click.echo(f"{report.figures(soak.facts)}\n\n{report.verdict(problems, soak.facts, FOLDER)}")
    raise SystemExit(bool(problems))


main()
