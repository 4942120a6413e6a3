apiVersion: $GROUP/v1
kind: $YAML_KIND
metadata:
  name: example
spec:
  image: nginx:1.28
