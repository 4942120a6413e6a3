# The parents with the label shard=b.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../shard
nameSuffix: -b
labels:
  - pairs: {shard: b}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--selector=shard=b"}
