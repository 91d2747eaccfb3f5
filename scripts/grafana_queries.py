"""The PromQL that the dashboards share."""

POOL = "namespace, pool"


class Queries:
    """Queries over the chosen pools: one (`match` is "=") or several ("=~")."""

    def __init__(self, match: str) -> None:
        self._scope = f'namespace{match}"$namespace", pool{match}"$pool"'

    def of_pools(self, metric: str, *more: str) -> str:
        return f"{metric}{{{', '.join([self._scope, *more])}}}"

    def of_queues(self, metric: str, *more: str) -> str:
        return self.of_pools(metric, 'queue=~"$queue"', *more)

    # `max` before `sum`: around a change of leader, two operator pods report the same thing.
    def jobs(self, state: str, by: str = "") -> str:
        series = self.of_queues("qwp_queue_jobs", f'state=~"{state}"')
        return f"{_sum(by)}(max by ({POOL}, queue, state) ({series}))"

    def pods(self, state: str, by: str = "") -> str:
        series = self.of_pools("qwp_pool_replicas", f'state="{state}"')
        return f"{_sum(by)}(max by ({POOL}) ({series}))"

    def condition(self, name: str) -> str:
        series = self.of_pools("qwp_pool_condition", f'condition="{name}"')
        return f"max by ({POOL}) ({series})"

    def reason(self) -> str:
        return f"max by ({POOL}, reason) ({self.of_pools('qwp_pool_size_reason')}) == 1"

    def rolling(self) -> str:
        return self.gauge("qwp_pool_rollout_in_progress")

    def gauge(self, metric: str) -> str:
        return f"max by ({POOL}) ({self.of_pools(metric)})"

    def slots(self, state: str) -> str:
        series = self.of_pools("qwp_pool_slots", f'state="{state}"')
        return f"max by ({POOL}) ({series})"

    def share_within_target(self) -> str:
        in_time = self.of_pools("qwp_pool_job_starts_total", 'within_target="true"')
        return f"{rate(in_time, POOL)} / {rate(self.of_pools('qwp_pool_job_starts_total'), POOL)}"

    def oldest(self, by: str = "") -> str:
        """Blank where a queue's wait is unknown, since that may be the longest."""
        series = self.of_queues("qwp_queue_oldest_pending_seconds")
        unknown = f"{self.of_queues('qwp_queue_paused')} unless on ({POOL}, queue) {series}"
        longest = f"max by ({by}) ({series})" if by else f"max({series})"
        return f"{longest} unless on ({by}) ({unknown})"

    def percentile(self, share: float, histogram: str, by: str = "") -> str:
        buckets = rate(self.of_queues(f"{histogram}_bucket"), f"{by}, le" if by else "le")
        return f"histogram_quantile({share}, {buckets})"

    def attempts_in_range(self, status: str, by: str) -> str:
        """increase() misses what a pod did before its first scrape, which for a brief pod is all
        that it did. So a series that began within the range counts with its whole value."""
        series = self.of_queues("qwp_jobs_total", f'status=~"{status}"')
        older = f"last_over_time({series}[15m] offset $__range)"
        begun = f"max_over_time({series}[$__range]) unless {older}"
        return f"{_sum(by)}(({begun}) or increase({series}[$__range]))"


def rate(series: str, by: str = "") -> str:
    return f"{_sum(by)}(rate({series}[$__rate_interval]))"


def _sum(by: str) -> str:
    return f"sum by ({by}) " if by else "sum"
