# What each shard has a copy of: the Deployment and its disruption budget.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../default
patches:
  - target: {kind: Namespace|ServiceAccount|Service|ConfigMap|.*Role|.*RoleBinding|ServiceMonitor|PrometheusRule}
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
