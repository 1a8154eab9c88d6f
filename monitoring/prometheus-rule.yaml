# alerts.yaml for the Prometheus Operator. Edit that file; test/monitoring.test.ts writes this one.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeboot
spec:
  groups:
    - name: nodeup
      rules:
        - alert: NodeupFault
          expr: 'nodeup_fault{link!~"last run|files|API server|Node"} == 1'
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.instance }} has a fault in {{ $labels.link }} ({{ $labels.code }})"
            description: "Run `nodeup status` there."
            runbook_url: "docs/monitoring.md#nodeupfault"
        - alert: NodeupRunNotFinished
          expr: 'nodeup_link_healthy{link="last run"} == 0 or nodeup_phase{phase="failed"} == 1'
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.instance }} is not configured"
            description: "Run `nodeup doctor` there."
            runbook_url: "docs/monitoring.md#nodeuprunnotfinished"
        - alert: NodeupNodeNotReady
          expr: 'nodeup_link_healthy{link="API server"} == 0'
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} is not Ready, or cannot reach the API server"
            description: "Run `nodeup doctor` there."
            runbook_url: "docs/monitoring.md#nodeupnodenotready"
        - alert: NodeupNodeTakesNoPods
          expr: 'nodeup_fault{link="Node"} == 1'
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} is Ready, but takes no new pods ({{ $labels.code }})"
            description: "Run `kubectl describe node` for it."
            runbook_url: "docs/monitoring.md#nodeupnodetakesnopods"
        - alert: NodeupFilesDrifted
          expr: "nodeup_drifted_files > 0"
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} has {{ $value }} files that are not as nodeup wrote them"
            description: "Run `nodeup status` there."
            runbook_url: "docs/monitoring.md#nodeupfilesdrifted"
        - alert: NodeupCertificateExpiring
          expr: "min without (name) (nodeup_certificate_expiry_timestamp_seconds) - time() < 21 * 86400"
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: "A certificate of {{ $labels.instance }} expires within 21 days"
            description: "Replace a worker. On a control plane, see why renewal is held up."
            runbook_url: "docs/monitoring.md#nodeupcertificateexpiring"
        - alert: NodeupHandedOver
          # These two reasons are expected: the operator has asked for it, or the docs say that this config is handed over.
          expr: 'nodeup_handed_over == 1 unless ignoring (code) nodeup_hand_over_reason{code=~"SWITCHED_OFF|UNSUPPORTED"}'
          for: 5m
          labels:
            severity: info
          annotations:
            summary: "{{ $labels.instance }} was handed over to kOps's nodeup, for an unexpected reason"
            description: "`nodeup status` there gives the reason."
            runbook_url: "docs/monitoring.md#nodeuphandedover"
        - alert: NodeupSilent
          # The last part is for --metrics-address, where the series end with the daemon.
          expr: >-
            nodeup_running == 0 or time() - nodeup_metrics_timestamp_seconds > 300
            or (max_over_time(nodeup_running[6h]) unless nodeup_running) and on (cluster, instance) up == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "nodeup's agent on {{ $labels.instance }} is not watching the node"
            description: "See `systemctl status kops-configuration` there."
            runbook_url: "docs/monitoring.md#nodeupsilent"
        - alert: NodeupMetricsMissing
          # Only among the hosts of a job in which some have our metrics, so that other machines do not count.
          expr: >-
            (max by (cluster, job, instance) (node_uname_info) unless on (cluster, instance) nodeup_running)
            and on (cluster, job) nodeup_running
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} has no metrics of nodeboot's nodeup"
            description: "Its image may lack nodeboot, or nodeup may never have started. See `systemctl status kops-configuration` there."
            runbook_url: "docs/monitoring.md#nodeupmetricsmissing"
        - alert: NodeupNoMetricsAtAll
          expr: 'absent(nodeup_running) or count by (cluster) (node_uname_info{cluster!=""}) unless on (cluster) nodeup_running'
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "No node has metrics of nodeboot's nodeup, so no other alert on it can fire"
            description: "Check node_exporter's --collector.textfile.directory."
            runbook_url: "docs/monitoring.md#nodeupnometricsatall"
    - name: protokube
      rules:
        - alert: ProtokubeUnhealthy
          expr: "protokube_healthy == 0"
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "protokube on {{ $labels.instance }} cannot keep every name"
            description: "Run `protokube doctor` there."
            runbook_url: "docs/monitoring.md#protokubeunhealthy"
        - alert: ProtokubeRecordStale
          expr: "protokube_record_age_seconds > 600"
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} has not read {{ $labels.name }} for over 10 minutes"
            description: "Run `protokube doctor` there."
            runbook_url: "docs/monitoring.md#protokuberecordstale"
        - alert: ProtokubeRecordUnanswered
          expr: "protokube_record_answering_values == 0"
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "No address in {{ $labels.name }} answers {{ $labels.instance }}"
            description: "New nodes cannot join. Check kops-controller."
            runbook_url: "docs/monitoring.md#protokuberecordunanswered"
        - alert: ProtokubeRecordFlapping
          expr: "increase(protokube_record_writes_total[30m]) > 10"
          for: 0m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} keeps changing {{ $labels.name }}"
            description: "Look for another writer, or a controller that comes and goes."
            runbook_url: "docs/monitoring.md#protokuberecordflapping"
        - alert: ProtokubeSilent
          expr: >-
            protokube_running == 0 or time() - protokube_metrics_timestamp_seconds > 300
            or (max_over_time(protokube_running[6h]) unless protokube_running) and on (cluster, instance) up
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "protokube on {{ $labels.instance }} is not running"
            description: "See `systemctl status protokube-dns` there."
            runbook_url: "docs/monitoring.md#protokubesilent"
    - name: nodeboot fleet
      rules:
        - alert: NodebootInstanceWithoutNode
          expr: >-
            sum by (cluster, group) (nodeboot_fleet_instances{state=~"not-joined|silent|ended-unjoined"}) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "Instances of {{ $labels.group }} in {{ $labels.cluster }} were launched, and have no Node"
            description: "Run `nodeboot fleet --cluster={{ $labels.cluster }}`."
            runbook_url: "docs/monitoring.md#nodebootinstancewithoutnode"
        - alert: NodebootLaunchFailing
          expr: 'nodeboot_fleet_missing_instances{code!=""} > 0'
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.group }} in {{ $labels.cluster }} cannot launch instances ({{ $labels.code }})"
            description: "Run `nodeboot fleet --cluster={{ $labels.cluster }}`."
            runbook_url: "docs/monitoring.md#nodebootlaunchfailing"
        - alert: NodebootFleetNotSeen
          expr: >-
            max by (cluster) (time() - nodeboot_fleet_timestamp_seconds > 1800
            or nodeboot_fleet_not_seen{what="instances"}
            or (max_over_time(nodeboot_fleet_timestamp_seconds[6h]) unless nodeboot_fleet_timestamp_seconds))
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "nodeboot fleet no longer sees the instances of {{ $labels.cluster }}"
            description: "Check the job that runs it, and its credentials."
            runbook_url: "docs/monitoring.md#nodebootfleetnotseen"
