"""`make soak`"""

import click

from e2e.soak.phase import CALM, FAULTS, Phase
from e2e.support import providers
from e2e.support.namespace import Namespace
from e2e.support.operator import Operator


@click.command(context_settings={"show_default": True})
@click.option("--jobs", type=click.IntRange(10_000, 1_000_000), default=100_000)
@click.option("--rounds", type=click.IntRange(1, 20), default=2, help="Of each disturbance.")
@click.option("--seed", default=1, help="Chooses the jobs, and the order and times of faults.")
def main(jobs, rounds, seed):
    """Run half of the jobs through scaling and rollouts, and half through faults as well."""
    with providers.cluster("soak") as cluster:
        operator = Operator(cluster)
        operator.install()
        for name, disturbances in {"calm": CALM, "faults": CALM + FAULTS}.items():
            print(f"\n{name}, seed {seed}")
            with Namespace(cluster) as ns:
                try:
                    phase = Phase(ns, operator, name, seed)
                    figures = phase.run(disturbances * rounds, jobs // 2)
                    phase.check()
                except AssertionError as error:
                    raise click.ClickException(f"{error}\n{ns.diagnostics()}") from None
            for figure, value in figures.items():
                print(f"  {figure:<22}{value}")


main()
