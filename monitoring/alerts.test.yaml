# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: NodeupFault
    interval: 1m
    input_series:
      - series: 'nodeup_fault{instance="bad",link="kubelet",code="KUBELET_NOT_RUNNING"}'
        values: 1x10
      - series: 'nodeup_fault{instance="good",link="kubelet",code="KUBELET_NOT_RUNNING"}'
        values: 1 stale
    alert_rule_test:
      - { alertname: NodeupFault, eval_time: 1m, exp_alerts: [] }
      - alertname: NodeupFault
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, link: kubelet, code: KUBELET_NOT_RUNNING }
            exp_annotations:
              summary: "bad has a fault in kubelet (KUBELET_NOT_RUNNING)"
              description: "Run `nodeup status` there."
              runbook_url: "docs/monitoring.md#nodeupfault"
  - name: NodeupNodeTakesNoPods
    interval: 1m
    input_series:
      - series: 'nodeup_fault{instance="bad",link="Node",code="NODE_UNDER_PRESSURE"}'
        values: 1x20
    alert_rule_test:
      - { alertname: NodeupFault, eval_time: 16m, exp_alerts: [] }
      - { alertname: NodeupNodeTakesNoPods, eval_time: 10m, exp_alerts: [] }
      - alertname: NodeupNodeTakesNoPods
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, link: Node, code: NODE_UNDER_PRESSURE }
            exp_annotations:
              summary: "bad is Ready, but takes no new pods (NODE_UNDER_PRESSURE)"
              description: "Run `kubectl describe node` for it."
              runbook_url: "docs/monitoring.md#nodeupnodetakesnopods"
  - name: NodeupRunNotFinished
    interval: 1m
    input_series:
      - series: 'nodeup_link_healthy{instance="bad",link="last run"}'
        values: 0x20
      - series: 'nodeup_link_healthy{instance="good",link="last run"}'
        values: 0x3 1x20
    alert_rule_test:
      - { alertname: NodeupRunNotFinished, eval_time: 10m, exp_alerts: [] }
      - alertname: NodeupRunNotFinished
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, link: last run }
            exp_annotations:
              summary: "bad is not configured"
              description: "Run `nodeup doctor` there."
              runbook_url: "docs/monitoring.md#nodeuprunnotfinished"
  - name: NodeupNodeNotReady
    interval: 1m
    input_series:
      - series: 'nodeup_link_healthy{instance="bad",link="API server"}'
        values: 0x20
      - series: 'nodeup_link_healthy{instance="good",link="API server"}'
        values: 0x3 1x20
    alert_rule_test:
      - { alertname: NodeupNodeNotReady, eval_time: 5m, exp_alerts: [] }
      - alertname: NodeupNodeNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, link: API server }
            exp_annotations:
              summary: "bad is not Ready, or cannot reach the API server"
              description: "Run `nodeup doctor` there."
              runbook_url: "docs/monitoring.md#nodeupnodenotready"
  - name: NodeupFilesDrifted
    interval: 1m
    input_series:
      - series: 'nodeup_drifted_files{instance="bad"}'
        values: 2x20
      - series: 'nodeup_drifted_files{instance="good"}'
        values: 0x20
    alert_rule_test:
      - { alertname: NodeupFilesDrifted, eval_time: 5m, exp_alerts: [] }
      - alertname: NodeupFilesDrifted
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "bad has 2 files that are not as nodeup wrote them"
              description: "Run `nodeup status` there."
              runbook_url: "docs/monitoring.md#nodeupfilesdrifted"
  - name: NodeupCertificateExpiring
    interval: 1m
    input_series:
      - series: 'nodeup_certificate_expiry_timestamp_seconds{instance="bad",name="k"}'
        values: 1728000x70
      - series: 'nodeup_certificate_expiry_timestamp_seconds{instance="good",name="k"}'
        values: 2505600x70
    alert_rule_test:
      - { alertname: NodeupCertificateExpiring, eval_time: 30m, exp_alerts: [] }
      - alertname: NodeupCertificateExpiring
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "A certificate of bad expires within 21 days"
              description: "Replace a worker. On a control plane, see why renewal is held up."
              runbook_url: "docs/monitoring.md#nodeupcertificateexpiring"
  - name: NodeupHandedOver
    interval: 1m
    input_series:
      - series: 'nodeup_handed_over{instance="bad"}'
        values: 1x10
      - series: 'nodeup_hand_over_reason{instance="bad",code="INTERNAL_ERROR"}'
        values: 1x10
      - series: 'nodeup_handed_over{instance="old-control-plane"}'
        values: 1x10
      - series: 'nodeup_hand_over_reason{instance="old-control-plane",code="UNSUPPORTED"}'
        values: 1x10
      - series: 'nodeup_handed_over{instance="good"}'
        values: 0x10
    alert_rule_test:
      - { alertname: NodeupHandedOver, eval_time: 1m, exp_alerts: [] }
      - alertname: NodeupHandedOver
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: info, instance: bad }
            exp_annotations:
              summary: "bad was handed over to kOps's nodeup, for an unexpected reason"
              description: "`nodeup status` there gives the reason."
              runbook_url: "docs/monitoring.md#nodeuphandedover"
  - name: NodeupSilent
    interval: 1m
    input_series:
      - series: 'nodeup_metrics_timestamp_seconds{instance="bad"}'
        values: 0x20
      - series: 'nodeup_metrics_timestamp_seconds{instance="good"}'
        values: 0+60x20
    alert_rule_test:
      - { alertname: NodeupSilent, eval_time: 5m, exp_alerts: [] }
      - alertname: NodeupSilent
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "nodeup's agent on bad is not watching the node"
              description: "See `systemctl status kops-configuration` there."
              runbook_url: "docs/monitoring.md#nodeupsilent"
  - name: ProtokubeUnhealthy
    interval: 1m
    input_series:
      - series: 'protokube_healthy{instance="bad"}'
        values: 0x20
      - series: 'protokube_healthy{instance="good"}'
        values: 0x3 1x20
    alert_rule_test:
      - { alertname: ProtokubeUnhealthy, eval_time: 5m, exp_alerts: [] }
      - alertname: ProtokubeUnhealthy
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "protokube on bad cannot keep every name"
              description: "Run `protokube doctor` there."
              runbook_url: "docs/monitoring.md#protokubeunhealthy"
  - name: ProtokubeRecordStale
    interval: 1m
    input_series:
      - series: 'protokube_record_age_seconds{instance="bad",name="k"}'
        values: 0+60x20
      - series: 'protokube_record_age_seconds{instance="good",name="k"}'
        values: 30x20
    alert_rule_test:
      - { alertname: ProtokubeRecordStale, eval_time: 10m, exp_alerts: [] }
      - alertname: ProtokubeRecordStale
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, name: k }
            exp_annotations:
              summary: "bad has not read k for over 10 minutes"
              description: "Run `protokube doctor` there."
              runbook_url: "docs/monitoring.md#protokuberecordstale"
  - name: ProtokubeRecordUnanswered
    interval: 1m
    input_series:
      - series: 'protokube_record_answering_values{instance="bad",name="k"}'
        values: 0x20
      - series: 'protokube_record_answering_values{instance="good",name="k"}'
        values: 1x20
    alert_rule_test:
      - { alertname: ProtokubeRecordUnanswered, eval_time: 5m, exp_alerts: [] }
      - alertname: ProtokubeRecordUnanswered
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad, name: k }
            exp_annotations:
              summary: "No address in k answers bad"
              description: "New nodes cannot join. Check kops-controller."
              runbook_url: "docs/monitoring.md#protokuberecordunanswered"
  - name: ProtokubeRecordFlapping
    interval: 1m
    input_series:
      - series: 'protokube_record_writes_total{instance="bad",name="k"}'
        values: 0+1x30
      - series: 'protokube_record_writes_total{instance="good",name="k"}'
        values: 1x30
    alert_rule_test:
      - { alertname: ProtokubeRecordFlapping, eval_time: 5m, exp_alerts: [] }
      - alertname: ProtokubeRecordFlapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, name: k }
            exp_annotations:
              summary: "bad keeps changing k"
              description: "Look for another writer, or a controller that comes and goes."
              runbook_url: "docs/monitoring.md#protokuberecordflapping"
  - name: ProtokubeSilent
    interval: 1m
    input_series:
      - series: 'protokube_running{instance="bad"}'
        values: 1x3 stale
      - series: 'protokube_running{instance="good"}'
        values: 1x3 stale
      - series: 'up{instance="bad"}'
        values: 1x20
      - series: 'up{instance="good"}'
        values: 1x3 stale
    alert_rule_test:
      - { alertname: ProtokubeSilent, eval_time: 3m, exp_alerts: [] }
      - alertname: ProtokubeSilent
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations:
              summary: "protokube on bad is not running"
              description: "See `systemctl status protokube-dns` there."
              runbook_url: "docs/monitoring.md#protokubesilent"
  - name: NodebootInstanceWithoutNode
    interval: 1m
    input_series:
      - series: 'nodeboot_fleet_instances{cluster="a",group="bad",state="silent",code=""}'
        values: 2x10
      - series: 'nodeboot_fleet_instances{cluster="a",group="good",state="booting",code=""}'
        values: 2x10
    alert_rule_test:
      - { alertname: NodebootInstanceWithoutNode, eval_time: 3m, exp_alerts: [] }
      - alertname: NodebootInstanceWithoutNode
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, cluster: a, group: bad }
            exp_annotations:
              summary: "Instances of bad in a were launched, and have no Node"
              description: "Run `nodeboot fleet --cluster=a`."
              runbook_url: "docs/monitoring.md#nodebootinstancewithoutnode"
  - name: NodebootLaunchFailing
    interval: 1m
    input_series:
      - series: 'nodeboot_fleet_missing_instances{cluster="a",group="bad",code="LAUNCH_FAILED"}'
        values: 3x20
      - series: 'nodeboot_fleet_missing_instances{cluster="a",group="good",code=""}'
        values: 3x20
    alert_rule_test:
      - alertname: NodebootLaunchFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, cluster: a, group: bad, code: LAUNCH_FAILED }
            exp_annotations:
              summary: "bad in a cannot launch instances (LAUNCH_FAILED)"
              description: "Run `nodeboot fleet --cluster=a`."
              runbook_url: "docs/monitoring.md#nodebootlaunchfailing"
  - name: NodebootFleetNotSeen
    interval: 1m
    input_series:
      - series: 'nodeboot_fleet_timestamp_seconds{cluster="stale"}'
        values: 0x60
      - series: 'nodeboot_fleet_timestamp_seconds{cluster="fresh"}'
        values: 0+60x60
    alert_rule_test:
      - { alertname: NodebootFleetNotSeen, eval_time: 40m, exp_alerts: [] }
      - alertname: NodebootFleetNotSeen
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, cluster: stale }
            exp_annotations:
              summary: "nodeboot fleet no longer sees the instances of stale"
              description: "Check the job that runs it, and its credentials."
              runbook_url: "docs/monitoring.md#nodebootfleetnotseen"
  - name: NodeupMetricsMissing
    interval: 1m
    input_series:
      - series: 'node_uname_info{job="nodes",instance="bad",release="6.12"}'
        values: 1x20
      - series: 'node_uname_info{job="nodes",instance="good",release="6.12"}'
        values: 1x20
      - series: 'nodeup_running{job="nodes",instance="good"}'
        values: 1x20
      - series: 'node_uname_info{job="databases",instance="no-node",release="6.12"}'
        values: 1x20
    alert_rule_test:
      - { alertname: NodeupNoMetricsAtAll, eval_time: 16m, exp_alerts: [] }
      - { alertname: NodeupMetricsMissing, eval_time: 10m, exp_alerts: [] }
      - alertname: NodeupMetricsMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: nodes, instance: bad }
            exp_annotations:
              summary: "bad has no metrics of nodeboot's nodeup"
              description: "Its image may lack nodeboot, or nodeup may never have started. See `systemctl status kops-configuration` there."
              runbook_url: "docs/monitoring.md#nodeupmetricsmissing"
  - name: NodeupNoMetricsAtAll
    interval: 1m
    alert_rule_test:
      - alertname: NodeupNoMetricsAtAll
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "No node has metrics of nodeboot's nodeup, so no other alert on it can fire"
              description: "Check node_exporter's --collector.textfile.directory."
              runbook_url: "docs/monitoring.md#nodeupnometricsatall"
  - name: Metrics that have gone
    interval: 1m
    input_series:
      - series: '{__name__="nodeup_running",cluster="a",instance="scraped-directly"}'
        values: 1x5 stale
      - series: '{__name__="protokube_running",cluster="a",instance="scraped-directly"}'
        values: 1x5 stale
      - series: 'up{cluster="a",instance="scraped-directly"}'
        values: 1x5 0x120
      - series: 'nodeup_running{cluster="a",instance="terminated"}'
        values: 1x5 stale
      - series: 'nodeup_running{cluster="a",instance="good"}'
        values: 1x125
      - series: 'node_uname_info{cluster="without-the-flag",instance="other"}'
        values: 1x125
      - series: 'nodeboot_fleet_timestamp_seconds{cluster="a"}'
        values: 0+60x5 stale
    promql_expr_test:
      - expr: 'count by (alertname, cluster, instance) (ALERTS{alertstate="firing"})'
        eval_time: 2h
        exp_samples:
          - { labels: '{alertname="NodeupSilent",cluster="a",instance="scraped-directly"}', value: 1 }
          - { labels: '{alertname="ProtokubeSilent",cluster="a",instance="scraped-directly"}', value: 1 }
          - { labels: '{alertname="NodeupNoMetricsAtAll",cluster="without-the-flag"}', value: 1 }
          - { labels: '{alertname="NodebootFleetNotSeen",cluster="a"}', value: 1 }
