parent: Namespace shop
children:
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    annotations: {}
    labels:
      name: tenant
    name: tenant
    namespace: shop
  spec:
    egress: []
    ingress:
    - from:
      - namespaceSelector:
          matchLabels:
            example.com/tenant: retail
    podSelector: {}
    policyTypes:
    - Ingress
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    annotations: {}
    labels:
      name: tenant
    name: tenant
    namespace: shop
  spec:
    hard:
      pods: "20"
      requests.cpu: "4"
      requests.memory: 8Gi
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    annotations: {}
    labels:
      name: tenant-edit
    name: tenant-edit
    namespace: shop
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: edit
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: retail-developers
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    annotations: {}
    labels:
      name: tenant-view
    name: tenant-view
    namespace: shop
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: view
  subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: retail-viewers
