"""The short form of `make soak`."""

from e2e.soak.phase import CALM, FAULTS, Phase


def test_scaling_and_rollouts_lose_no_job_and_repeat_none(ns, installed_operator):
    phase = Phase(ns, installed_operator, "calm", seed=1)
    figures = phase.run(CALM, jobs=4000)
    assert figures["runs"] == figures["runs asked for"], figures
    phase.check()
    assert set(figures["runs by version"]) == {"v1", "v2"}


def test_faults_lose_no_job_and_account_for_every_repeat(ns, operator):
    phase = Phase(ns, operator, "faults", seed=1)
    figures = phase.run(FAULTS, jobs=6000)
    phase.check()
    assert figures["repeats after a kill"] >= 3  # each kill had a job to interrupt
