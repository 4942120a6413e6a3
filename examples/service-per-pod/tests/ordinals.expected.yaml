parent: StatefulSet default/cache
children:
- apiVersion: v1
  kind: Service
  metadata:
    name: cache-5
    namespace: default
  spec:
    ports:
    - port: 6379
    selector:
      statefulset.kubernetes.io/pod-name: cache-5
- apiVersion: v1
  kind: Service
  metadata:
    name: cache-6
    namespace: default
  spec:
    ports:
    - port: 6379
    selector:
      statefulset.kubernetes.io/pod-name: cache-6
---
parent: StatefulSet default/plain
children: []
