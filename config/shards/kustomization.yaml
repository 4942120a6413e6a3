# Two shards that share one account, one ConfigMap and one metrics Service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - a
  - b
patches:
  # The shards take the place of the manager that works on every parent.
  - target: {kind: Deployment|PodDisruptionBudget, labelSelector: "!shard"}
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
