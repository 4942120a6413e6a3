apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: busybox:1.37
          command: [sh, -c, echo migrating; sleep 20]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      serviceAccountName: web
      initContainers:
        - name: wait-for-migration
          image: jsonnet-controller:latest # where you pushed this project's image
          args: [wait, job, migrate, --fail-fast, --timeout=10m]
          env:
            # The pod may start before the Job or the RoleBinding exists.
            - {name: MAX_RETRIES, value: "30"}
      containers:
        - name: web
          image: nginx:1.29
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wait-for-migration
rules:
  # Without watch, the init container polls instead.
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [migrate]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wait-for-migration
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wait-for-migration}
subjects:
  - {kind: ServiceAccount, name: web}
