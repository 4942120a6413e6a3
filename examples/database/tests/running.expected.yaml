parent: Database default/orders
children:
- apiVersion: v1
  data:
    url: cG9zdGdyZXM6Ly9wb3N0Z3JlczpleGFtcGxlQG9yZGVycy5kZWZhdWx0LnN2Yzo1NDMy
  kind: Secret
  metadata:
    annotations: {}
    labels:
      name: orders-connection
    name: orders-connection
    namespace: default
  type: Opaque
- apiVersion: v1
  data: {}
  kind: Secret
  metadata:
    annotations:
      jsonnet-controller.io/generate: password
      jsonnet-controller.io/prune: "false"
    labels:
      name: orders-password
    name: orders-password
    namespace: default
  type: Opaque
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    annotations:
      jsonnet-controller.io/prune: "false"
    labels:
      name: orders
    name: orders
    namespace: default
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 5Gi
- apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      name: orders
    name: orders
    namespace: default
  spec:
    ports:
    - port: 5432
      targetPort: 5432
    selector:
      name: orders
    type: ClusterIP
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    annotations: {}
    labels:
      name: orders
    name: orders
    namespace: default
  spec:
    replicas: 1
    selector:
      matchLabels:
        name: orders
    serviceName: orders
    template:
      metadata:
        annotations: {}
        labels:
          name: orders
      spec:
        containers:
        - args: []
          env:
          - name: PGDATA
            value: /data/postgres
          - name: POSTGRES_PASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: orders-password
          image: postgres:17
          imagePullPolicy: IfNotPresent
          name: postgres
          ports:
          - containerPort: 5432
            name: postgres
          stdin: false
          tty: false
          volumeMounts:
          - mountPath: /data
            name: data
        imagePullSecrets: []
        initContainers: []
        terminationGracePeriodSeconds: 30
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: orders
    updateStrategy:
      rollingUpdate:
        partition: 0
      type: RollingUpdate
    volumeClaimTemplates: []
beforedelete:
- apiVersion: batch/v1
  kind: Job
  metadata:
    generateName: orders-backup-
    namespace: default
  spec:
    completions: 1
    parallelism: 1
    template:
      metadata: {}
      spec:
        affinity:
          podAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector:
                matchLabels:
                  name: orders
              topologyKey: kubernetes.io/hostname
        containers:
        - args: []
          command:
          - pg_dumpall
          - --host
          - orders
          - --username
          - postgres
          - --file
          - /data/backup.sql
          env:
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: orders-password
          image: postgres:17
          imagePullPolicy: IfNotPresent
          name: postgres
          ports: []
          stdin: false
          tty: false
          volumeMounts:
          - mountPath: /data
            name: data
        imagePullSecrets: []
        initContainers: []
        restartPolicy: OnFailure
        terminationGracePeriodSeconds: 30
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: orders
