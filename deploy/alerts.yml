# Prometheus alert rules for taskhand. docs/operate/monitoring.md explains the metrics.
# Every API process reports the whole fleet, so each rule first takes the max over the targets.
groups:
  - name: taskhand
    rules:
      - alert: TaskhandMetricsMissing
        expr: absent(taskhand_workers)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No API process answers /metrics.
          description: Check the API, the database, and the key that Prometheus sends.

      - alert: TaskhandQueueHasNoWorker
        expr: max by (queue) (taskhand_queue_backlog) > 0 and max by (queue) (taskhand_slots) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Jobs wait on the queue {{ $labels.queue }}, and no worker serves it.
          description: Start a worker, or check its --queues.

      - alert: TaskhandRedisUnreachable
        expr: taskhand_redis_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis."
          description: It is away, full or read-only; /readyz says which. Jobs are kept, and start when it is back.

      - alert: TaskhandQueueOverloaded
        expr: max by (queue) (taskhand_load) > 1 and max by (queue) (taskhand_slots) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The queue {{ $labels.queue }} has more work than slots.
          description: Add workers, or raise --concurrency if they have CPU to spare.

      - alert: TaskhandBacklogIsOld
        expr: max by (queue) (taskhand_queue_oldest_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has waited {{ $value | humanizeDuration }} on the queue {{ $labels.queue }}.
          description: Add workers. If slots are free, look at the workers' CPU and logs.

      - alert: TaskhandJobsFailing
        expr: |
          max by (agent) (increase(taskhand_jobs_ended_total{status="failed"}[15m])) >= 5
          and
          max by (agent) (increase(taskhand_jobs_ended_total{status="failed"}[15m]))
            > 0.1 * sum by (agent) (max by (agent, status) (increase(taskhand_jobs_ended_total[15m])))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the jobs of {{ $labels.agent }} fail.
          description: Run `taskhand jobs list --status failed`.

      - alert: TaskhandModelFailing
        expr: |
          sum by (model) (max by (agent, model) (rate(taskhand_model_failed_calls_total[10m])))
            > 0.25 * sum by (model) (max by (agent, model) (rate(taskhand_model_calls_total[10m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the calls to {{ $labels.model }} fail.
          description: Jobs wait and retry through an outage. A job's waiting_reason has the cause.

      - alert: TaskhandWaitingOnRateLimits
        expr: sum by (model) (max by (agent, model) (rate(taskhand_rate_limit_wait_seconds_total[10m]))) > 10
        for: 30m
        labels: {severity: info}
        annotations:
          summary: On average {{ $value | humanize }} calls wait for the limits of {{ $labels.model }}.
          description: More workers will not help. Raise the limits in taskhand.toml if the provider allows.

      - alert: TaskhandWorkerWentSilent
        expr: max(taskhand_workers{status="silent"}) > 0
        for: 2m
        labels: {severity: info}
        annotations:
          summary: A worker stopped without draining within the last hour.
          description: Its jobs have moved to other workers. Look for a crash or a lack of memory.

      - alert: TaskhandApprovalIsOld
        expr: max(taskhand_approval_oldest_age_seconds) > 86400
        labels: {severity: info}
        annotations:
          summary: A tool call has waited for a person for over a day.
          description: Run `taskhand approvals list`.

      - alert: TaskhandScheduleIsFailing
        expr: max(taskhand_schedules{status="failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A schedule's last tick could not make its job.
          description: Run `taskhand schedules list`.

      - alert: TaskhandWebhooksNotSent
        expr: max(taskhand_webhook_delay_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Webhooks are due, and no worker takes them.
          description: Check that the workers have TASKHAND_WEBHOOK_SECRET, and that receivers answer quickly.

      - alert: TaskhandWebhooksGivenUp
        expr: max(delta(taskhand_webhooks{status="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A webhook has failed for good.
          description: GET /v1/webhooks?status=failed shows its attempts.
