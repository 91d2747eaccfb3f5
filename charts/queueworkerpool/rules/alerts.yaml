# A plain Prometheus rule file. The chart's PrometheusRule is made from it.
# Counters are merged with `max` before increase(), because their `pod` label changes with the
# operator's leader while their value, which is Redis's, carries on.
groups:
  - name: queueworkerpool
    rules:
      - alert: QwpJobsWaitingTooLong
        # A queue whose wait is unknown has no series for it. The second half finds those in which
        # more jobs were pending 5 minutes ago than have ended since, and gives them the value 0.
        expr: |
          (
            max by (namespace, pool, queue) (qwp_queue_oldest_pending_seconds) > 300
            unless on (namespace, pool, queue) (
              qwp_queue_oldest_pending_seconds
              <= on (namespace, pool) group_left max by (namespace, pool) (qwp_pool_target_wait_seconds)
            )
          or
            0 * (
              max by (namespace, pool, queue) (qwp_queue_jobs{state="pending"} offset 5m)
              > increase(max by (namespace, pool, queue) (qwp_queue_processed_total)[5m:1m])
              + increase(max by (namespace, pool, queue) (qwp_queue_failed_total)[5m:1m])
              + (
                increase(max by (namespace, pool, queue) (qwp_queue_cancelled_total)[5m:1m])
                or 0 * max by (namespace, pool, queue) (qwp_queue_failed_total)
              )
            )
            and min by (namespace, pool, queue) (min_over_time(qwp_queue_jobs{state="pending"}[5m])) > 0
            unless on (namespace, pool, queue) qwp_queue_oldest_pending_seconds
            unless on (namespace, pool)
              max by (namespace, pool) (qwp_pool_wait_seconds)
              <= (max by (namespace, pool) (qwp_pool_target_wait_seconds) > 300)
          )
          unless on (namespace, pool, queue) qwp_queue_paused == 1
          unless on (namespace, pool, queue) qwp_queue_tenant_limited_jobs > 0
          unless on (namespace, pool) qwp_pool_size_reason{reason="Disabled"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs are waiting too long.
          description: >-
            The next job of queue {{ $labels.queue }} in pool {{ $labels.namespace }}/{{ $labels.pool }}
            has waited {{ if $value }}{{ $value | humanizeDuration }}{{ else }}for an unknown time, over 5m{{ end }}.

      - alert: QwpTargetWaitMissed
        # The operator counts starts from 0 in each leader, so these counters are summed instead.
        # They say nothing while no job starts, which the second half is for.
        expr: |
          (
            (sum by (namespace, pool) (increase(qwp_pool_job_starts_total{within_target="false"}[30m])) >= 20)
            / sum by (namespace, pool) (increase(qwp_pool_job_starts_total[30m])) > 0.05
          or
            max by (namespace, pool) (qwp_pool_wait_seconds)
            > 2 * max by (namespace, pool) (qwp_pool_target_wait_seconds) + 60
          )
          unless on (namespace, pool) qwp_pool_size_reason{reason="Disabled"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pool is missing its target wait.
          description: >-
            Jobs of pool {{ $labels.namespace }}/{{ $labels.pool }} are not starting within targetWaitSeconds.

      - alert: QwpPoolAtMaximum
        # A look back of two minutes, so that one quiet moment does not start the clock again.
        expr: |
          max by (namespace, pool) (max_over_time(qwp_pool_size_reason{reason="AtMaximum"}[2m])) == 1
          unless
            max by (namespace, pool) (max_over_time(qwp_pool_wait_seconds[10m]))
            <= max by (namespace, pool) (qwp_pool_target_wait_seconds)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: A pool is held at its maximum size.
          description: >-
            Pool {{ $labels.namespace }}/{{ $labels.pool }} has work for more pods than maxReplicas allows.

      - alert: QwpHighFailureRatio
        expr: |
          (increase(max by (namespace, pool, queue) (qwp_queue_failed_total)[15m:1m]) >= 5)
          / (
            increase(max by (namespace, pool, queue) (qwp_queue_failed_total)[15m:1m])
            + increase(max by (namespace, pool, queue) (qwp_queue_processed_total)[15m:1m])
          ) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many jobs are failing.
          description: >-
            {{ $value | humanizePercentage }} of the jobs that ended in queue {{ $labels.queue }} of pool
            {{ $labels.namespace }}/{{ $labels.pool }} ran out of attempts.

      - alert: QwpJobsExhausted
        expr: increase(max by (namespace, pool, queue) (qwp_queue_exhausted_total)[30m:1m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs have used up their automatic requeues.
          description: >-
            Jobs of queue {{ $labels.queue }} in pool {{ $labels.namespace }}/{{ $labels.pool }}
            will not run again until someone retries them.

      - alert: QwpJobsTrimmed
        expr: increase(max by (namespace, pool, queue) (qwp_queue_trimmed_total)[30m:1m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Trimming is dropping jobs.
          description: >-
            Queue {{ $labels.queue }} in pool {{ $labels.namespace }}/{{ $labels.pool }}
            passed its length limit, and its oldest jobs were dropped.

      - alert: QwpScheduleOverdue
        expr: max by (namespace, pool, schedule, queue, job_name) (qwp_schedule_overdue_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A schedule is not firing.
          description: >-
            Job {{ $labels.job_name }} of pool {{ $labels.namespace }}/{{ $labels.pool }} should have
            joined queue {{ $labels.queue }} {{ $value | humanizeDuration }} ago.

      - alert: QwpRedisUnreachable
        expr: max by (namespace, pool) (qwp_pool_condition{condition="RedisReachable"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The operator cannot read a pool's Redis.
          description: >-
            Pool {{ $labels.namespace }}/{{ $labels.pool }} cannot follow its queues, and its workers
            may be cut off too.

      - alert: QwpPoolNotReady
        expr: |
          max by (namespace, pool) (qwp_pool_condition{condition="Ready"}) == 0
          unless on (namespace, pool) qwp_pool_condition{condition="RedisReachable"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pool is not ready.
          description: >-
            The Ready condition of pool {{ $labels.namespace }}/{{ $labels.pool }} names the cause.

      - alert: QwpRolloutStuck
        expr: max by (namespace, pool) (max_over_time(qwp_pool_rollout_in_progress[2m])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A rollout is not finishing.
          description: >-
            Pool {{ $labels.namespace }}/{{ $labels.pool }} has not yet moved to its new revision.

      - alert: QwpOperatorDown
        expr: absent(qwp_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No QueueWorkerPool operator is leading.
          description: Pools keep their size, and those at zero do not wake for new jobs.

      - alert: QwpDbMetricsDropped
        expr: sum by (namespace, pool) (increase(qwp_db_metrics_dropped_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: The queue_metrics table is missing outcomes.
          description: >-
            Workers of pool {{ $labels.namespace }}/{{ $labels.pool }} could not write all their
            totals. The jobs themselves are not affected.
