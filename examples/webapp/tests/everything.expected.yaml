parent: WebApp default/hello
status:
  url: http://hello.example.com
children:
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      jsonnet-controller.io/wave: "-1"
    labels:
      name: hello-migrate-92e6da91
    name: hello-migrate-92e6da91
    namespace: default
  spec:
    completions: 1
    parallelism: 1
    template:
      metadata:
        labels:
          name: hello-migrate-92e6da91
      spec:
        containers:
        - args: []
          command:
          - nginx
          - -t
          env: []
          image: nginx:1.28
          imagePullPolicy: IfNotPresent
          name: app
          ports: []
          stdin: false
          tty: false
          volumeMounts: []
        imagePullSecrets: []
        initContainers: []
        restartPolicy: OnFailure
        terminationGracePeriodSeconds: 30
        volumes: []
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: default
  spec:
    minReadySeconds: 30
    replicas: 2
    selector:
      matchLabels:
        name: hello
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        annotations: {}
        labels:
          name: hello
      spec:
        containers:
        - args: []
          env: []
          image: nginx:1.28
          imagePullPolicy: IfNotPresent
          name: app
          ports:
          - containerPort: 80
            name: http
          resources:
            requests:
              cpu: 100m
          stdin: false
          tty: false
          volumeMounts: []
        imagePullSecrets: []
        initContainers: []
        terminationGracePeriodSeconds: 30
        volumes: []
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: default
  spec:
    maxReplicas: 5
    minReplicas: 2
    scaleTargetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: hello
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: default
  spec:
    rules:
    - host: hello.example.com
      http:
        paths:
        - backend:
            service:
              name: hello
              port:
                number: 80
          path: /
          pathType: Prefix
- apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: default
  spec:
    ports:
    - port: 80
      targetPort: 80
    selector:
      name: hello
    type: ClusterIP
