# Example rules for Prometheus. Every server reports the whole fleet, so max() removes the duplicate series.
groups:
  - name: beachhead
    rules:
      - alert: BeachheadServerDown
        expr: up{job="beachhead"} == 0
        for: 5m
        annotations: { summary: '{{ $labels.instance }} does not answer, or has lost its store.' }
      - alert: BeachheadTemporalDown
        expr: max(beachhead_temporal_up) == 0
        for: 5m
        annotations: { summary: No server reaches Temporal. Nothing is renewed meanwhile. }
      - alert: BeachheadBackupMissing
        expr: time() - max(beachhead_backup_timestamp_seconds) > 7 * 86400
        annotations: { summary: 'No backup has been made for a week. Run "beachhead server backup".' }
      - alert: BeachheadSiteDown
        expr: max by (kind, name, code) (beachhead_system_problem{health="down", code!="offline"}) == 1
        for: 5m
        annotations: { summary: '{{ $labels.name }} is down: {{ $labels.code }}. Run "beachhead status".' }
      - alert: BeachheadSiteSilent
        expr: time() - max by (kind, name) (beachhead_system_last_contact_timestamp_seconds) > 3600
        annotations: { summary: 'The {{ $labels.kind }} {{ $labels.name }} has not checked in for an hour.' }
      - alert: BeachheadParentUnreachable
        expr: max by (name) (beachhead_proxy_parent_reachable) == 0
        for: 30m
        annotations: { summary: '{{ $labels.name }} cannot reach its parent, and serves from its cache.' }
      - alert: BeachheadCertificateNeedsAPerson
        expr: max by (role, name) (beachhead_certificate_warning + beachhead_certificate_renewal_failed) > 0
        for: 2h
        annotations: { summary: 'See {{ $labels.name }} in "beachhead cert list".' }
      - alert: BeachheadQuorumLost
        expr: max by (name) (beachhead_cluster_quorum_lost) == 1
        for: 5m
        annotations:
          {
            summary: '{{ $labels.name }} takes no writes. Run "beachhead cluster recover {{ $labels.name }} --dry-run".',
          }
