apiVersion: v1
kind: Secret
metadata:
  name: registry
  labels: {example.com/sync: "true"}
