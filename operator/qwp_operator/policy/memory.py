"""What one pass over a pool hands to the next. A new leader starts with none of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qwp_operator.policy.dead_workers import PresumedDead
from qwp_operator.policy.publication import PublicationHistory
from qwp_operator.policy.rules import RuleHistory
from qwp_operator.policy.schedules import StaleSchedules
from qwp_operator.policy.sizing import SizeHistory
from qwp_operator.policy.unreported import ReportingHistory
from qwp_operator.policy.workload import Pod


@dataclass(frozen=True)
class Memory:
    rule_history: RuleHistory = field(default_factory=RuleHistory)
    size_history: SizeHistory = field(default_factory=SizeHistory)
    marked: frozenset[str] | None = None
    """The uids of the pods that have a marker. None at first: an earlier leader's are unknown."""
    pods_seen: Mapping[str, Pod] = field(default_factory=dict)
    """By uid: present pods, and vanished ones that Redis still lists a worker for."""
    busy_at: Mapping[str, float] = field(default_factory=dict)
    """By uid: when pods last held a job."""
    oom_kills: Mapping[str, int] | None = None
    """By worker: those that have been announced. None at first, like `marked`."""
    absent_since: Mapping[str, float] = field(default_factory=dict)
    """By name: ready pods that Redis lists no worker for."""
    presumed_dead: Mapping[str, PresumedDead] = field(default_factory=dict)
    stale_schedules: StaleSchedules | None = None
    reporting_history: ReportingHistory = field(default_factory=ReportingHistory)
    publication_history: PublicationHistory = field(default_factory=PublicationHistory)
