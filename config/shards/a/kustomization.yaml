# Every parent that the other shard does not take, so that one without a label is not left out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../shard
nameSuffix: -a
labels:
  - pairs: {shard: a}
    includeSelectors: true
patches:
  - target: {kind: Deployment}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--selector=shard!=b"}
