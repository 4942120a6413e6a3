apiVersion: apps/v1
kind: Deployment
metadata:
  name: jsonnet-controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jsonnet-controller
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jsonnet-controller
        app.kubernetes.io/component: manager
    spec:
      serviceAccountName: jsonnet-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: jsonnet-controller
              app.kubernetes.io/component: manager
      containers:
        - name: manager
          image: jsonnet-controller
          args:
            - run
            - --watches=/etc/jsonnet-controller/watches.json
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
            - --metrics-secure
          env:
            # Set the name here and not with the flag: `make undeploy` reads it to know which finalizers are ours.
            - name: CONTROLLER_NAME
              value: jsonnet-controller
          ports:
            - name: health
              containerPort: 8081
            - name: metrics
              containerPort: 8443
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              # Above five render workers at --render-memory, so that a runaway render is killed and not the pod.
              memory: 3Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # A hook gets its parent, which may be a Secret, in a file here. In memory it reaches no disk.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 256Mi
