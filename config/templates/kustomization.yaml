# The templates as a ConfigMap. Its name has no hash, so an edit reaches the running pods without a rollout.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - configmap.yaml
patches:
  - path: volume_patch.yaml
