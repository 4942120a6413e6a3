apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  annotations: {example.com/service-per-pod: "6379"}
spec:
  replicas: 2
  ordinals: {start: 5}
---
# Without the annotation there are no children.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: plain
spec:
  replicas: 3
