apiVersion: $GROUP/v1
kind: $KIND
metadata:
  name: example
spec:
  image: nginx:1.28
