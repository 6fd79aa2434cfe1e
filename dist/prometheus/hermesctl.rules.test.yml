# `promtool test rules` on this file checks the rules beside it.
rule_files: [hermesctl.rules.yml]
tests:
  - name: one cause raises one alert
    interval: 1m
    input_series:
      - { series: 'hermesctl_gateway_up{instance="down", profile="default"}', values: 0x10 }
      - { series: 'hermesctl_plugin_healthy{instance="down", profile="default", plugin="notes"}', values: 0x10 }
      - { series: 'hermesctl_gateway_up{instance="looping", profile="default"}', values: 0x10 }
      - { series: 'hermesctl_gateway_crash_loop{instance="looping", profile="default"}', values: 1x10 }
      - { series: 'hermesctl_gateway_up{instance="up", profile="default"}', values: 1x10 }
      - { series: 'hermesctl_plugin_healthy{instance="up", profile="default", plugin="notes"}', values: 0x10 }
      - { series: 'hermesctl_plugin_healthy{instance="up", profile="default", plugin="tidy"}', values: 0x10 }
      - { series: 'hermesctl_plugin_quarantined{instance="up", profile="default", plugin="tidy"}', values: 1x10 }
      - { series: 'hermesctl_plugin_healthy{instance="up", profile="default", plugin="pager"}', values: 0x10 }
      - { series: 'hermesctl_plugin_recalled{instance="up", profile="default", plugin="pager"}', values: 1x10 }
      - { series: 'hermesctl_turns_failed_in_a_row{instance="refused", class="quota"}', values: 3x10 }
      - { series: 'hermesctl_turns_failed_in_a_row{instance="up", class="network"}', values: 2x10 }
      - { series: 'hermesctl_gateway_vital_failing{instance="leaking", vital="memory"}', values: 1x10 }
      - { series: 'up{job="hermesctl", instance="gone"}', values: 0x10 }
    promql_expr_test:
      - expr: count by (alertname, instance, plugin) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="HermesGatewayDown", instance="down"}', value: 1 }
          - { labels: '{alertname="HermesGatewayCrashLoop", instance="looping"}', value: 1 }
          - { labels: '{alertname="HermesPluginUnhealthy", instance="up", plugin="notes"}', value: 1 }
          - { labels: '{alertname="HermesPluginQuarantined", instance="up", plugin="tidy"}', value: 1 }
          - { labels: '{alertname="HermesPluginRecalled", instance="up", plugin="pager"}', value: 1 }
          - { labels: '{alertname="HermesTurnsFailing", instance="refused"}', value: 1 }
          - { labels: '{alertname="HermesGatewayStrained", instance="leaking"}', value: 1 }
          - { labels: '{alertname="HermesctlDown", instance="gone"}', value: 1 }

  - name: a restart raises none, what lasts does, and a rollback's passes
    interval: 1m
    input_series:
      - { series: 'hermesctl_gateway_up{instance="restarted"}', values: 1 0 1x80 }
      - { series: 'hermesctl_healthy{instance="restarted"}', values: 1 0 1x80 }
      - { series: 'hermesctl_healthy{instance="ill"}', values: 0x80 }
      - { series: 'hermesctl_unsent_messages{instance="ill"}', values: 1x80 }
      - { series: 'hermesctl_last_rollback_timestamp_seconds{instance="back"}', values: 0x80 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="HermesChangeRolledBack", instance="back"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="HermesUnhealthy", instance="ill"}', value: 1 }
          - { labels: '{alertname="HermesctlCannotSend", instance="ill"}', value: 1 }
