apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jsonnet-controller
spec:
  maxUnavailable: 1
  # A manager that is not ready must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jsonnet-controller
      app.kubernetes.io/component: manager
