parent: WebApp shop/hello
status:
  url: http://hello.shop.svc
children:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: shop
  spec:
    minReadySeconds: 30
    replicas: 1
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
- apiVersion: v1
  kind: Service
  metadata:
    annotations: {}
    labels:
      name: hello
    name: hello
    namespace: shop
  spec:
    ports:
    - port: 80
      targetPort: 80
    selector:
      name: hello
    type: ClusterIP
