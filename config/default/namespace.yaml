# Kustomize's plain `namespace:` would also move the Roles that are generated for a watch's "namespaces".
apiVersion: builtin
kind: NamespaceTransformer
metadata:
  name: manager
  # The manager's namespace. This is the only place to change it.
  namespace: jsonnet-controller-system
unsetOnly: true
---
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: follow-the-namespace
replacements:
  - source: {kind: ServiceAccount, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Namespace}
        fieldPaths: [metadata.name]
      - select: {kind: RoleBinding}
        fieldPaths: [subjects.0.namespace]
      - select: {kind: ClusterRoleBinding}
        fieldPaths: [subjects.0.namespace]
      # `make deploy` and `make undeploy` delete nothing that lacks this label.
      - select: {labelSelector: app.kubernetes.io/name=jsonnet-controller}
        fieldPaths: ["metadata.labels.[jsonnet-controller.io/installation]"]
        options: {create: true}
