# For "promtool test rules". The instances a and b are two servers, which both report the whole fleet.
rule_files: [../../infra/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a server that stays away, and not one that restarts
    interval: 5m
    input_series:
      - { series: 'up{job="beachhead", instance="a"}', values: 1 0 0 }
      - { series: 'up{job="beachhead", instance="b"}', values: 1 1 0 }
      - { series: 'up{job="other", instance="c"}', values: 0 0 0 }
    alert_rule_test:
      - alertname: BeachheadServerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: beachhead, instance: a }
            exp_annotations: { summary: 'a does not answer, or has lost its store.' }

  - name: Temporal, only once no server reaches it
    interval: 5m
    input_series:
      - { series: 'beachhead_temporal_up{instance="a"}', values: 0 0 0 0 }
      - { series: 'beachhead_temporal_up{instance="b"}', values: 1 1 0 0 }
    alert_rule_test:
      - { alertname: BeachheadTemporalDown, eval_time: 10m, exp_alerts: [] }
      - alertname: BeachheadTemporalDown
        eval_time: 15m
        exp_alerts:
          - exp_annotations: { summary: No server reaches Temporal. Nothing is renewed meanwhile. }

  - name: a backup that is over a week old
    interval: 1h
    input_series:
      - { series: 'beachhead_backup_timestamp_seconds{instance="a"}', values: 3600x200 }
      - { series: 'beachhead_backup_timestamp_seconds{instance="b"}', values: 3600x200 }
    alert_rule_test:
      - { alertname: BeachheadBackupMissing, eval_time: 169h, exp_alerts: [] }
      - alertname: BeachheadBackupMissing
        eval_time: 170h
        exp_alerts:
          - exp_annotations: { summary: 'No backup has been made for a week. Run "beachhead server backup".' }

  - name: a site that is down, and not one that is only offline or degraded
    interval: 5m
    input_series:
      - series: 'beachhead_system_problem{instance="a", kind="proxy", name="p", code="not-serving", health="down"}'
        values: 1 1
      - series: 'beachhead_system_problem{instance="b", kind="proxy", name="p", code="not-serving", health="down"}'
        values: 1 1
      - series: 'beachhead_system_problem{instance="a", kind="node", name="n", code="offline", health="down"}'
        values: 1 1
      - series: 'beachhead_system_problem{instance="a", kind="node", name="m", code="clock", health="degraded"}'
        values: 1 1
    alert_rule_test:
      - { alertname: BeachheadSiteDown, eval_time: 0m, exp_alerts: [] }
      - alertname: BeachheadSiteDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { kind: proxy, name: p, code: not-serving }
            exp_annotations: { summary: 'p is down: not-serving. Run "beachhead status".' }

  - name: a site that no server has heard for an hour
    interval: 5m
    input_series:
      - series: 'beachhead_system_last_contact_timestamp_seconds{instance="a", kind="node", name="gone"}'
        values: 0x20
      - series: 'beachhead_system_last_contact_timestamp_seconds{instance="a", kind="node", name="moved"}'
        values: 0x20
      - series: 'beachhead_system_last_contact_timestamp_seconds{instance="b", kind="node", name="moved"}'
        values: 0+300x20
    alert_rule_test:
      - { alertname: BeachheadSiteSilent, eval_time: 60m, exp_alerts: [] }
      - alertname: BeachheadSiteSilent
        eval_time: 65m
        exp_alerts:
          - exp_labels: { kind: node, name: gone }
            exp_annotations: { summary: The node gone has not checked in for an hour. }

  - name: a parent that is out of reach for half an hour
    interval: 5m
    input_series:
      - { series: 'beachhead_proxy_parent_reachable{instance="a", name="cut"}', values: 0x6 }
      - { series: 'beachhead_proxy_parent_reachable{instance="b", name="cut"}', values: 0x6 }
      - { series: 'beachhead_proxy_parent_reachable{instance="a", name="flaky"}', values: 0 0 0 1 0 0 0 }
    alert_rule_test:
      - alertname: BeachheadParentUnreachable
        eval_time: 30m
        exp_alerts:
          - exp_labels: { name: cut }
            exp_annotations: { summary: 'cut cannot reach its parent, and serves from its cache.' }

  - name: a certificate with a warning or a failed renewal that lasts
    interval: 5m
    input_series:
      - { series: 'beachhead_certificate_warning{role="proxy", name="near"}', values: 1x24 }
      - { series: 'beachhead_certificate_renewal_failed{role="proxy", name="near"}', values: 0x24 }
      - { series: 'beachhead_certificate_warning{role="node", name="failed"}', values: 0x24 }
      - { series: 'beachhead_certificate_renewal_failed{role="node", name="failed"}', values: 1x24 }
      - { series: 'beachhead_certificate_warning{role="node", name="retried"}', values: 0x24 }
      - { series: 'beachhead_certificate_renewal_failed{role="node", name="retried"}', values: 1x11 0x12 }
    alert_rule_test:
      - alertname: BeachheadCertificateNeedsAPerson
        eval_time: 2h
        exp_alerts:
          - exp_labels: { role: proxy, name: near }
            exp_annotations: { summary: 'See near in "beachhead cert list".' }
          - exp_labels: { role: node, name: failed }
            exp_annotations: { summary: 'See failed in "beachhead cert list".' }

  - name: a lost quorum, and not an election
    interval: 5m
    input_series:
      - { series: 'beachhead_cluster_quorum_lost{instance="a", name="plant"}', values: 1 1 }
      - { series: 'beachhead_cluster_quorum_lost{instance="b", name="plant"}', values: 1 1 }
      - { series: 'beachhead_cluster_quorum_lost{instance="a", name="depot"}', values: 0 1 }
    alert_rule_test:
      - alertname: BeachheadQuorumLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: { name: plant }
            exp_annotations:
              summary: 'plant takes no writes. Run "beachhead cluster recover plant --dry-run".'
