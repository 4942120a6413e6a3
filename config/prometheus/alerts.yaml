apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: jsonnet-controller
spec:
  groups:
    - name: jsonnet-controller
      rules:
        # Summed over reasons and pods, so that neither another failure nor a new leader restarts the clock.
        - alert: JsonnetControllerParentsStalled
          expr: sum by (namespace, watch, resource) (jsonnet_controller_parents{reason=~".+Failed|Conflict"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value }} of {{ $labels.resource }} are stalled. Their Events say why."
        - alert: JsonnetControllerReloadFailed
          expr: min by (namespace) (jsonnet_controller_last_reload_successful) == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: An edit cannot be used. The last good version runs only until the pod restarts.
        - alert: JsonnetControllerWatchDown
          expr: min by (namespace, watch, resource) (jsonnet_controller_watch_up) == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.resource }} is not served, or RBAC forbids watching it."
        - alert: JsonnetControllerNoLeader
          expr: max by (namespace, name) (leader_election_master_status{name=~"jsonnet-controller.*"}) == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "No replica holds the lease {{ $labels.name }}, so nothing is reconciled."
