# The manager, its RBAC and its templates. The CRDs are apart, in ../crd, so that deleting what this renders
# cannot delete their objects.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - ../manager
  # Needs the Prometheus Operator's CRDs.
  # - ../prometheus
components:
  - ../templates
labels:
  - pairs:
      app.kubernetes.io/name: jsonnet-controller
transformers:
  - namespace.yaml
