# Prometheus alert rules for Turnpike. List this file under rule_files, and change the thresholds to suit your load.
# Every dispatcher reports the whole fleet, so the rules take the max over dispatchers.
groups:
  - name: turnpike
    rules:
      - alert: TurnpikeNoDispatcher
        expr: absent(turnpike_queue_depth)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No dispatcher reports metrics.
          description: Check that a dispatcher runs, and that Prometheus has the operator's token.

      - alert: TurnpikeLaneHasNoWorker
        expr: max by (lane) (turnpike_queue_depth) > 0 and max by (lane) (turnpike_workers_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Turns wait on {{ $labels.lane }}, and no worker takes them.
          description: Run `turnpike status` to see the workers and the cooldowns.

      - alert: TurnpikeTurnsWaitLong
        expr: max by (lane) (turnpike_queue_oldest_seconds) > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A turn has waited {{ $value | humanizeDuration }} on {{ $labels.lane }}.
          description: Add workers or widen the lane, unless it is paused or a large batch is running.

      - alert: TurnpikeTurnsFail
        expr: |
          max by (provider) (sum without (state, class) (rate(turnpike_turns_total{state="failed"}[10m])))
            / max by (provider) (sum without (state, class) (rate(turnpike_turns_total[10m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns on {{ $labels.provider }} fail."
          description: Run `turnpike turns` to see why.

      - alert: TurnpikeLoginRefused
        expr: max by (provider, class) (turnpike_cooldown_seconds{class=~"auth|billing"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A login of {{ $labels.provider }} is out of use ({{ $labels.class }}).
          description: Run `turnpike status` to see which, then log in again or pay the bill.

      - alert: TurnpikeRateLimited
        expr: max by (provider) (turnpike_cooldown_seconds{class="rate_limit"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} has been rate-limited for half an hour."
          description: Add a login or a fallback model.

      - alert: TurnpikeBudgetNearlyUsed
        expr: max by (account) (turnpike_account_budget_used_ratio) > 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.account }} has used {{ $value | humanizePercentage }} of its tokensPerDay."
          description: Raise the limit, or the account's turns stop until midnight in UTC.
