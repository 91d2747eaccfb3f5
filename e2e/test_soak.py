"""The short form of `make soak`."""

import pytest

from e2e.soak import report
from e2e.soak.audit import audit, repeats
from e2e.soak.story import RELEASE, SHORT, Soak


@pytest.mark.timeout(900)
def test_an_upgrade_and_faults_under_load_leave_every_job_accounted_for(ns, own_operator, tmp_path):
    soak = Soak(ns, own_operator, SHORT, tmp_path)
    soak.run()

    facts = soak.facts
    print(report.figures(facts))
    if problems := audit(facts):
        pytest.fail(report.verdict(problems, facts, tmp_path))
    versions = {run.process.version for runs in facts.runs.values() for run in runs}
    assert versions == {str(RELEASE), "v1", "v2"}
    causes = {cause for *_, cause in repeats.traced(facts)}
    assert causes & {kill.cause for kill in facts.kills}, "no kill interrupted a job"
