apiVersion: example.com/v1
kind: WebApp
metadata:
  name: hello
spec:
  image: nginx:1.28
  replicas: 2
  maxReplicas: 5
  host: hello.example.com
  migrate: [nginx, -t]
