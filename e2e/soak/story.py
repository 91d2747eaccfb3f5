"""The soak from start to end: the release, the upgrade, the disturbances, and idleness."""

import contextlib
import math
import time
from typing import NamedTuple

from e2e.soak import leftovers
from e2e.soak.audit.keys import RECEIPT_SECONDS
from e2e.soak.disturbances import Disturbances
from e2e.soak.facts import MAIN, SCHEDULES, STEADY, Facts
from e2e.soak.journal import Journal
from e2e.soak.load import wave
from e2e.soak.pod_logs import saving_logs
from e2e.soak.pools import PATIENCE, Pools
from e2e.soak.producer import KEEP_RESULT, Producer
from e2e.support.cluster import until
from e2e.support.pools import store, working
from tests.support.releases import RELEASES

RELEASE = RELEASES[0]
FAULTS = ("kill_executor", "kill_pod", "evict_pod", "kill_operator", "restart_redis", "cut_redis")
STALLED_AFTER = 120  # a backlog that has not changed for so long is left to the audit


class Plan(NamedTuple):
    jobs: int  # at least
    rate: int  # jobs a second
    rounds: int
    disturbances: tuple[str, ...]  # of each round
    before_upgrade: tuple[str, ...] = ()
    rests: bool = False  # whether MAIN goes to zero pods, and wakes, half-way
    ttl_wait: int = KEEP_RESULT + 1
    seed: int = 1


SHORT = Plan(jobs=10_000, rate=250, rounds=1, disturbances=(*FAULTS, "resize"))
FULL = Plan(
    jobs=1_000_000,
    rate=1200,
    rounds=3,
    disturbances=(*FAULTS, "resize", "surge", "roll_out", "roll_out_and_back"),
    before_upgrade=("kill_executor", "kill_pod"),
    rests=True,
    ttl_wait=RECEIPT_SECONDS,
)


class Soak:
    """`run` fills `facts` for the audit, and `folder` with the pods' logs."""

    def __init__(self, ns, operator, plan, folder):
        self.ns, self.operator, self.plan, self.folder = ns, operator, plan, folder
        self.facts = Facts()
        self.journal = Journal(ns.add_redis("journal", "--appendonly", "no").client, self.facts)
        self.producer = Producer(ns.redis, self.facts, plan.seed)
        self.pools = Pools(ns, dict.fromkeys((MAIN, STEADY), ns.released_image(RELEASE)))
        self.disturb = Disturbances(self.pools, operator, self.producer, self.journal, plan.seed)
        self.started = time.monotonic()

    def run(self):
        for version in "v1", "v2":
            self.ns.image(version)
        self.operator.install_release(RELEASE)
        namespaces = self.ns.name, self.operator.namespace
        with (
            contextlib.closing(self.producer),
            saving_logs(self.ns.cluster, namespaces, self.folder),
        ):
            self.pools.change()
            until(lambda: working(self.ns, STEADY), "the release's first worker", PATIENCE)
            self.take_steps()
            self.wind_down()
        self.journal.read()
        leftovers.read_endings(self.ns.redis.client, self.facts)

    def take_steps(self):
        plan = self.plan
        before = [getattr(self.disturb, name) for name in plan.before_upgrade]
        upgrade = [self.upgrade_operator, self.upgrade_workers, self.turn_features_on]
        after = [
            getattr(self.disturb, name)
            for _ in range(plan.rounds)
            for name in self.disturb.random.sample(plan.disturbances, len(plan.disturbances))
        ]
        steps = [*before, *upgrade, *after, self.remove_schedules]
        for index, step in enumerate(steps):
            if plan.rests and index == len(steps) - len(after) // 2:
                self.rest()
            with wave(self.producer, math.ceil(plan.jobs / len(steps)), plan.rate):
                time.sleep(self.disturb.random.uniform(0, 2))
                self.say(step.__name__)
                step()
            self.journal.read()

    def upgrade_operator(self):
        """In the order of docs/upgrading.md: the operator, Python's producers, the workers."""
        self.operator.install()
        self.producer.upgraded = True

    def upgrade_workers(self):
        image = self.ns.image("v1")
        self.pools.change(images=dict.fromkeys((MAIN, STEADY), image))

        def images():
            pods = self.ns.list("pods", "qwp.dev/pool")
            return {pod["spec"]["containers"][0]["image"] for pod in pods}

        until(lambda: images() == {image}, "the last old worker to go", PATIENCE)

    def turn_features_on(self):
        self.pools.change(features=True, schedules=True)
        self.pools.wait_for_rollouts()
        self.producer.features = True
        until(lambda: self.count_schedules() == len(SCHEDULES), "the schedules", PATIENCE)
        self.facts.scheduled = self.journal.now(), math.inf

    def remove_schedules(self):
        """A pool that ticks every minute would never rest."""
        since, _ = self.facts.scheduled
        first_tick = math.ceil(since / 60) * 60
        until(lambda: self.journal.now() > first_tick + 5, "a tick to come due", PATIENCE)
        self.facts.scheduled = since, self.journal.now() - 5  # a tick that is due now may not fire
        self.pools.change(schedules=False)

    def rest(self):
        self.say("rest at zero pods")
        self.drain()
        self.pools.change(resting=True)
        until(lambda: not self.ns.pods(MAIN), f"{MAIN} to go to zero", PATIENCE)
        self.pools.change(resting=False)

    def wind_down(self):
        self.say("drain")
        self.drain()
        self.facts.last_worked = self.journal.now()
        self.say("return to zero pods")
        self.pools.change(resting=True, winding_down=True)
        until(lambda: not self.ns.list("pods", "qwp.dev/pool"), "zero pods", PATIENCE)
        self.say("let keys expire")
        client, wait = self.ns.redis.client, self.plan.ttl_wait
        ttls = [key.ttl for key in leftovers.read_keys(client) if key.ttl and key.ttl <= wait]
        time.sleep(max(ttls, default=0))
        self.facts.keys, self.facts.waited_for_ttls = leftovers.read_keys(client), wait

    def drain(self):
        last, since = None, time.monotonic()
        while (backlog := self.producer.backlog()) > 0 and time.monotonic() - since < STALLED_AFTER:
            if backlog != last:
                last, since = backlog, time.monotonic()
            time.sleep(0.5)

    def count_schedules(self):
        with store(self.ns) as opened:
            return len(opened.schedules.all().schedules)

    def say(self, what):
        print(
            f"{time.strftime('%T', time.gmtime())} {time.monotonic() - self.started:5.0f} s"
            f"{len(self.facts.jobs):10,} pushed{self.producer.backlog():7,} to do"
            f"{len(self.ns.list('pods', 'qwp.dev/pool')):2} pods  {what}",
            flush=True,
        )
