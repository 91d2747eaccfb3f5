# For `promtool test rules`. Each alert has a series that fires it beside ones that must not.
rule_files: [../../charts/queueworkerpool/rules/alerts.yaml]
tests:
  - name: a long wait alerts, unless someone paused the queue or disabled the pool
    interval: 1m
    input_series:
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="slow"}', values: 0+60x20}
      - {series: 'qwp_queue_paused{namespace="shop", pool="mail", queue="slow"}', values: 0x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="quick"}', values: 20x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="paused"}', values: 0+60x20}
      - {series: 'qwp_queue_paused{namespace="shop", pool="mail", queue="paused"}', values: 1x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="off", queue="kept"}', values: 0+60x20}
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="off", reason="Disabled"}', values: 1x20}
    alert_rule_test:
      - {alertname: QwpJobsWaitingTooLong, eval_time: 9m, exp_alerts: []}
      - alertname: QwpJobsWaitingTooLong
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: slow, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue slow in pool shop/mail has waited 12m 0s.

  - name: an unknown wait alerts if the queue is stuck or far behind, but not if it keeps up
    interval: 1m
    input_series:
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="stuck", state="pending"}', values: 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="stuck"}', values: 7x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="stuck"}', values: 0x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="behind", state="pending"}', values: 1000x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="behind"}', values: 0+10x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="behind"}', values: 0x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="at-times", state="pending"}', values: 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="at-times"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="at-times"}', values: 0x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="at-times"}', values: 400x7 stale _ 400x10}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="moving", state="pending"}', values: 20x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="moving"}', values: 0+100x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="moving"}', values: 0x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="dropping", state="pending"}', values: 20x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="dropping"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="dropping"}', values: 0x20}
      - {series: 'qwp_queue_cancelled_total{namespace="shop", pool="mail", queue="dropping"}', values: 0+100x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="known", state="pending"}', values: 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="known"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="known"}', values: 0x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="known"}', values: 20x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="paused", state="pending"}', values: 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="paused"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="paused"}', values: 0x20}
      - {series: 'qwp_queue_paused{namespace="shop", pool="mail", queue="paused"}', values: 1x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="mail", queue="empty", state="pending"}', values: 0x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="empty"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="empty"}', values: 0x20}
      - {series: 'qwp_queue_jobs{namespace="shop", pool="batch", queue="within-target", state="pending"}', values: 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="batch", queue="within-target"}', values: 0x20}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="batch", queue="within-target"}', values: 0x20}
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="batch"}', values: 3600x20}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="batch"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: QwpJobsWaitingTooLong, eval_time: 4m, exp_alerts: []}
      - alertname: QwpJobsWaitingTooLong
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: stuck, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue stuck in pool shop/mail has waited for an unknown time, over 5m.
          - exp_labels: {namespace: shop, pool: mail, queue: behind, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue behind in pool shop/mail has waited for an unknown time, over 5m.
          - exp_labels: {namespace: shop, pool: mail, queue: at-times, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue at-times in pool shop/mail has waited 6m 40s.

  - name: a backlog at the maximum alerts only once it has waited past a long target
    interval: 1m
    input_series:
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="batch", pod="a"}', values: 3600x90}
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="batch", pod="b"}', values: 3600x90}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="batch"}', values: 0+60x90}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="batch", queue="q"}', values: 0+60x90}
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="batch", reason="AtMaximum"}', values: 1x90}
    alert_rule_test:
      - {alertname: QwpJobsWaitingTooLong, eval_time: 59m, exp_alerts: []}
      - {alertname: QwpPoolAtMaximum, eval_time: 59m, exp_alerts: []}
      - {alertname: QwpTargetWaitMissed, eval_time: 59m, exp_alerts: []}
      - alertname: QwpJobsWaitingTooLong
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: batch, queue: q, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue q in pool shop/batch has waited 1h 10m 0s.
      - alertname: QwpPoolAtMaximum
        eval_time: 85m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: batch, severity: warning}
            exp_annotations:
              summary: A pool is held at its maximum size.
              description: Pool shop/batch has work for more pods than maxReplicas allows.

  - name: late starts alert across a change of leader, and end; a small share or a handful do not
    interval: 1m
    input_series:
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="mail", within_target="true", pod="a"}', values: 0+92x14 stale}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="mail", within_target="false", pod="a"}', values: 0+8x14 stale}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="mail", within_target="true", pod="b"}', values: _x15 0+92x60}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="mail", within_target="false", pod="b"}', values: _x15 0+8x15 120x44}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="busy", within_target="true"}', values: 0+960x75}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="busy", within_target="false"}', values: 0+40x75}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="quiet", within_target="true"}', values: 0x75}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="quiet", within_target="false"}', values: 0x5 5x9 10x60}
    alert_rule_test:
      - {alertname: QwpTargetWaitMissed, eval_time: 6m, exp_alerts: []}
      - alertname: QwpTargetWaitMissed
        eval_time: 16m
        exp_alerts: &missed
          - exp_labels: {namespace: shop, pool: mail, severity: warning}
            exp_annotations:
              summary: A pool is missing its target wait.
              description: Jobs of pool shop/mail are not starting within targetWaitSeconds.
      - {alertname: QwpTargetWaitMissed, eval_time: 30m, exp_alerts: *missed}
      - {alertname: QwpTargetWaitMissed, eval_time: 55m, exp_alerts: []}

  - name: a pool in which nothing starts alerts; a slow wake, a wait near the target or a disabled pool does not
    interval: 1m
    input_series:
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="mail"}', values: 30x20}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="mail"}', values: 0+60x20}
      - {series: 'qwp_pool_job_starts_total{namespace="shop", pool="mail", within_target="false"}', values: 0x20}
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="waking"}', values: 30x20}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="waking"}', values: 0x4 0+60x5 0x10}
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="near"}', values: 30x20}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="near"}', values: 45x20}
      - {series: 'qwp_pool_target_wait_seconds{namespace="shop", pool="off"}', values: 30x20}
      - {series: 'qwp_pool_wait_seconds{namespace="shop", pool="off"}', values: 0+60x20}
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="off", reason="Disabled"}', values: 1x20}
    alert_rule_test:
      - {alertname: QwpTargetWaitMissed, eval_time: 7m, exp_alerts: []}
      - {alertname: QwpTargetWaitMissed, eval_time: 10m, exp_alerts: *missed}

  - name: a pool held at its maximum alerts in spite of a dip, and a burst does not
    interval: 1m
    input_series:
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="mail", reason="AtMaximum"}', values: 1x9 stale 1x20}
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="burst", reason="AtMaximum"}', values: 1x10 stale}
      - {series: 'qwp_pool_size_reason{namespace="shop", pool="pinned", reason="Pinned"}', values: 1x30}
    alert_rule_test:
      - {alertname: QwpPoolAtMaximum, eval_time: 19m, exp_alerts: []}
      - alertname: QwpPoolAtMaximum
        eval_time: 21m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, severity: warning}
            exp_annotations:
              summary: A pool is held at its maximum size.
              description: Pool shop/mail has work for more pods than maxReplicas allows.

  - name: a high share of failures alerts; a low share, a lone failure and an idle queue do not
    interval: 1m
    input_series:
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="bad"}', values: 0+5x30}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="bad"}', values: 0+15x30}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="busy"}', values: 0+5x30}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="busy"}', values: 0+1000x30}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="quiet"}', values: 0x10 1x20}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="quiet"}', values: 0x30}
      - {series: 'qwp_queue_failed_total{namespace="shop", pool="mail", queue="idle"}', values: 900x30}
      - {series: 'qwp_queue_processed_total{namespace="shop", pool="mail", queue="idle"}', values: 0x30}
    alert_rule_test:
      - {alertname: QwpHighFailureRatio, eval_time: 4m, exp_alerts: []}
      - alertname: QwpHighFailureRatio
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: bad, severity: warning}
            exp_annotations:
              summary: Many jobs are failing.
              description: 25% of the jobs that ended in queue bad of pool shop/mail ran out of attempts.

  - name: one exhausted job alerts for half an hour, even if the leader changed at that moment
    interval: 1m
    input_series:
      - {series: 'qwp_queue_exhausted_total{namespace="shop", pool="mail", queue="q", pod="a"}', values: 3x9 stale}
      - {series: 'qwp_queue_exhausted_total{namespace="shop", pool="mail", queue="q", pod="b"}', values: _x10 4x40}
      - {series: 'qwp_queue_exhausted_total{namespace="shop", pool="mail", queue="old", pod="b"}', values: _x10 8x40}
    alert_rule_test:
      - {alertname: QwpJobsExhausted, eval_time: 9m, exp_alerts: []}
      - alertname: QwpJobsExhausted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: q, severity: warning}
            exp_annotations:
              summary: Jobs have used up their automatic requeues.
              description: Jobs of queue q in pool shop/mail will not run again until someone retries them.
      - {alertname: QwpJobsExhausted, eval_time: 45m, exp_alerts: []}

  - name: trimming alerts, and a Redis that lost its counters does not
    interval: 1m
    input_series:
      - {series: 'qwp_queue_trimmed_total{namespace="shop", pool="mail", queue="q"}', values: 0x9 500x10}
      - {series: 'qwp_queue_trimmed_total{namespace="shop", pool="mail", queue="reset"}', values: 70x9 0x10}
    alert_rule_test:
      - {alertname: QwpJobsTrimmed, eval_time: 9m, exp_alerts: []}
      - alertname: QwpJobsTrimmed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: q, severity: critical}
            exp_annotations:
              summary: Trimming is dropping jobs.
              description: Queue q in pool shop/mail passed its length limit, and its oldest jobs were dropped.

  - name: an outage of Redis is one alert, a failover is none, and other trouble has its own
    interval: 1m
    input_series:
      - {series: 'qwp_pool_condition{namespace="shop", pool="mail", condition="RedisReachable"}', values: 1 0x20}
      - {series: 'qwp_pool_condition{namespace="shop", pool="mail", condition="Ready"}', values: 1 0x20}
      - {series: 'qwp_pool_condition{namespace="shop", pool="failover", condition="RedisReachable"}', values: 1 1 0 1x20}
      - {series: 'qwp_pool_condition{namespace="shop", pool="failover", condition="Ready"}', values: 1 1 0 1x20}
      - {series: 'qwp_pool_condition{namespace="shop", pool="bad-image", condition="RedisReachable"}', values: 1x20}
      - {series: 'qwp_pool_condition{namespace="shop", pool="bad-image", condition="Ready"}', values: 0x20}
    alert_rule_test:
      - {alertname: QwpRedisUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: QwpRedisUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, severity: critical}
            exp_annotations:
              summary: The operator cannot read a pool's Redis.
              description: Pool shop/mail cannot follow its queues, and its workers may be cut off too.
      - {alertname: QwpPoolNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: QwpPoolNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: bad-image, severity: warning}
            exp_annotations:
              summary: A pool is not ready.
              description: The Ready condition of pool shop/bad-image names the cause.

  - name: a rollout that drains long jobs is not stuck, and one that never ends is
    interval: 1m
    input_series:
      - {series: 'qwp_pool_rollout_in_progress{namespace="shop", pool="mail"}', values: 1x40}
      - {series: 'qwp_pool_rollout_in_progress{namespace="shop", pool="draining"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: QwpRolloutStuck, eval_time: 29m, exp_alerts: []}
      - alertname: QwpRolloutStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, severity: warning}
            exp_annotations:
              summary: A rollout is not finishing.
              description: Pool shop/mail has not yet moved to its new revision.

  - name: a change of leader is no alert; replicas that do not lead, or no replicas, are
    interval: 1m
    input_series:
      - {series: 'qwp_operator_leader{pod="a"}', values: 1x4 stale}
      - {series: 'qwp_operator_leader{pod="b"}', values: 0x5 1x9 0x9 stale}
    alert_rule_test:
      - {alertname: QwpOperatorDown, eval_time: 12m, exp_alerts: []}
      - alertname: QwpOperatorDown
        eval_time: 23m
        exp_alerts: &down
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No QueueWorkerPool operator is leading.
              description: Pools keep their size, and those at zero do not wake for new jobs.
      - {alertname: QwpOperatorDown, eval_time: 40m, exp_alerts: *down}

  - name: outcomes that miss the table alert
    interval: 1m
    input_series:
      - {series: 'qwp_db_metrics_dropped_total{namespace="shop", pool="mail", pod="a"}', values: 0x9 30x10}
      - {series: 'qwp_db_metrics_dropped_total{namespace="shop", pool="fine", pod="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: QwpDbMetricsDropped, eval_time: 9m, exp_alerts: []}
      - alertname: QwpDbMetricsDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, severity: info}
            exp_annotations:
              summary: The queue_metrics table is missing outcomes.
              description: Workers of pool shop/mail could not write all their totals. The jobs themselves are not affected.

  - name: a backlog that waits only for its tenants' limits does not alert, but one short of pods does
    interval: 1m
    input_series:
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="limited"}', values: 0+60x20}
      - {series: 'qwp_queue_tenant_limited_jobs{namespace="shop", pool="mail", queue="limited"}', values: 5000x20}
      - {series: 'qwp_queue_oldest_pending_seconds{namespace="shop", pool="mail", queue="short"}', values: 0+60x20}
      - {series: 'qwp_queue_tenant_limited_jobs{namespace="shop", pool="mail", queue="short"}', values: 0x20}
    alert_rule_test:
      - alertname: QwpJobsWaitingTooLong
        eval_time: 12m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, queue: short, severity: warning}
            exp_annotations:
              summary: Jobs are waiting too long.
              description: The next job of queue short in pool shop/mail has waited 12m 0s.

  - name: a tick that stays unfired alerts, and one that was late for a moment does not
    interval: 1m
    input_series:
      - {series: 'qwp_schedule_overdue_seconds{namespace="shop", pool="mail", schedule="1a", queue="reports", job_name="nightly"}', values: 0+60x20}
      - {series: 'qwp_schedule_overdue_seconds{namespace="shop", pool="mail", schedule="2b", queue="reports", job_name="hourly"}', values: 0x3 90 0x15}
    alert_rule_test:
      - {alertname: QwpScheduleOverdue, eval_time: 3m, exp_alerts: []}
      - alertname: QwpScheduleOverdue
        eval_time: 4m
        exp_alerts:
          - exp_labels: {namespace: shop, pool: mail, schedule: 1a, queue: reports, job_name: nightly, severity: warning}
            exp_annotations:
              summary: A schedule is not firing.
              description: Job nightly of pool shop/mail should have joined queue reports 4m 0s ago.
