# Alerts on the metrics of `[supervisor] listen`. List this file under `rule_files`, and name the scrape job `hermesctl`.
groups:
  - name: hermesctl
    rules:
      - alert: HermesctlDown
        expr: up{job="hermesctl"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The supervisor at {{ $labels.instance }} does not answer
          description: Nothing restarts or checks its gateway. Run `hermesctl start` there.

      - alert: HermesGatewayCrashLoop
        expr: hermesctl_gateway_crash_loop == 1
        keep_firing_for: 1m
        labels: { severity: critical }
        annotations:
          summary: The gateway at {{ $labels.instance }} is in a crash loop
          description: Run `hermesctl doctor` in the profile {{ $labels.profile }}.

      - alert: HermesGatewayDown
        expr: hermesctl_gateway_up == 0 unless hermesctl_gateway_crash_loop == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The gateway at {{ $labels.instance }} is not serving
          description: Run `hermesctl doctor` in the profile {{ $labels.profile }}.

      - alert: HermesTurnsFailing
        expr: hermesctl_turns_failed_in_a_row >= 3
        keep_firing_for: 1m
        labels: { severity: critical }
        annotations:
          summary: The agent at {{ $labels.instance }} does not answer ({{ $labels.class }})
          description: "`hermesctl status` in the profile {{ $labels.profile }} says what to do."

      - alert: HermesGatewayStrained
        expr: hermesctl_gateway_vital_failing == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The gateway at {{ $labels.instance }} has trouble with its {{ $labels.vital }}
          description: Run `hermesctl doctor` in the profile {{ $labels.profile }}.

      - alert: HermesPluginUnhealthy
        expr: >-
          hermesctl_plugin_healthy == 0
          unless hermesctl_plugin_quarantined == 1
          unless hermesctl_plugin_recalled == 1
          unless on (job, instance, profile) hermesctl_gateway_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.plugin }} at {{ $labels.instance }} is not healthy"
          description: Run `hermesctl doctor` in the profile {{ $labels.profile }}.

      - alert: HermesPluginQuarantined
        expr: hermesctl_plugin_quarantined == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.plugin }} at {{ $labels.instance }} is in quarantine"
          description: The gateway kept crashing with it, and runs without it. Update it or remove it.

      - alert: HermesPluginRecalled
        expr: hermesctl_plugin_recalled == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.plugin }} at {{ $labels.instance }} has been recalled"
          description: "`hermesctl status` in the profile {{ $labels.profile }} gives the reason."

      - alert: HermesChangeRolledBack
        expr: time() - hermesctl_last_rollback_timestamp_seconds < 3600
        labels: { severity: warning }
        annotations:
          summary: A change at {{ $labels.instance }} was rolled back
          description: "`hermesctl history` in the profile {{ $labels.profile }} gives the reason."

      # Whatever the rules above miss, such as a lost MCP server, or a failure that keeps changing its form.
      - alert: HermesUnhealthy
        expr: hermesctl_healthy == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Hermes at {{ $labels.instance }} has not been healthy for 15 minutes
          description: Run `hermesctl doctor` in the profile {{ $labels.profile }}.

      - alert: HermesctlCannotSend
        expr: hermesctl_unsent_messages > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Notifications or reports from {{ $labels.instance }} are not getting through
          description: Run `hermesctl doctor --notify` in the profile {{ $labels.profile }}.
