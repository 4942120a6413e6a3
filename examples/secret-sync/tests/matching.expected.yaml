parent: Secret platform/registry
children:
- apiVersion: v1
  data:
    token: ZXhhbXBsZQ==
  kind: Secret
  metadata:
    name: registry
    namespace: storefront
  type: Opaque
