apiVersion: example.com/v1
kind: WebApp
metadata:
  name: sample
spec:
  image: nginx:1.28
