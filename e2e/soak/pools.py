"""The soak's two pools, whose specs change as it goes.

MAIN meets every disturbance and the harmful jobs. STEADY has one pod, which is left alone after
the upgrade, so that a leak has time to show. It also runs the jobs of MAIN's schedules.
"""

from dataclasses import dataclass

from e2e.soak.facts import MAIN, REQUEUES, STEADY, TICKS
from e2e.support.cluster import until
from e2e.support.namespace import Namespace

PATIENCE = 600  # seconds, for each of the soak's waits


@dataclass
class Pools:
    ns: Namespace
    images: dict[str, str]  # by pool
    features: bool = False
    schedules: bool = False
    pinned: int | None = None  # MAIN's size
    resting: bool = False  # MAIN should go to zero pods
    winding_down: bool = False  # and STEADY too

    def change(self, **changes):
        vars(self).update(changes)
        self.ns.apply(self._main(), self._steady())

    def wait_for_rollouts(self):
        """Until no pod of an earlier spec is left."""

        def rolled_out(name):
            pool = self.ns.get("queueworkerpools", name)
            seen = (
                pool.get("status", {}).get("observedGeneration") == pool["metadata"]["generation"]
            )
            return seen and self.ns.condition(name, "Progressing").get("reason") == "UpToDate"

        until(lambda: rolled_out(MAIN) and rolled_out(STEADY), "the rollouts to end", PATIENCE)

    def _main(self):
        spec = self._common(MAIN)
        spec["scaling"] |= {"maxReplicas": 4}
        spec["worker"] |= {"processes": 2}
        if self.pinned:
            spec["replicas"] = self.pinned
        if self.features:
            spec["worker"] |= {"concurrency": 6}
        if self.schedules:
            tick = {"cron": "* * * * *", "queue": TICKS, "job": "tick"}
            spec["schedules"] = [tick | {"payload": {"schedule": "spec"}}]
            spec["env"].append({"name": "SOAK_SCHEDULE", "value": TICKS})
        return self.ns.pool_manifest(MAIN, **spec)

    def _steady(self):
        spec = self._common(STEADY)
        spec["scaling"] |= {"minReplicas": 0 if self.winding_down else 1, "maxReplicas": 1}
        spec["worker"] |= {"concurrency": 16} if self.features else {"processes": 2}
        requeues = {"everySeconds": 2, "delaySeconds": 1, "maxRequeues": REQUEUES[STEADY]}
        spec["failedRetry"] = {"enabled": True, "limit": 100, **requeues}
        return self.ns.pool_manifest(STEADY, queues=[STEADY, TICKS], **spec)

    def _common(self, name):
        spec = {
            "image": self.images[name],
            "handlers": "/app/soak_jobs.py",
            "env": [{"name": "SOAK_JOURNAL", "value": "journal:6379"}],
            "scaling": {"targetPendingPerReplica": 500},
            "worker": {"jobTimeoutSeconds": 120, "logLevel": "warning"},
        }
        if self.features:
            # If pods take most of the target to start, as on a busy machine, a pool keeps one ready
            # for up to 15 minutes.
            spec["scaling"] |= {"targetWaitSeconds": 300 if self.resting else 30}
            spec["worker"] |= {
                "fairBy": "system_id",
                "tenantConcurrency": [f"{name}=6"],
                "tenantRateLimit": [f"{name}=300/s"],
            }
        return spec
