# For an image that has the templates in /etc/jsonnet-controller, where the ConfigMap would hide them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ConfigMap, name: jsonnet-controller-templates}
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: any}
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=jsonnet-controller}
    patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: manager
                volumeMounts:
                  - {mountPath: /etc/jsonnet-controller, $patch: delete}
            volumes:
              - {name: templates, $patch: delete}
