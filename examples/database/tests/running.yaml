# The second document is the child that the template reads the password from.
apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  storage: 5Gi
---
apiVersion: v1
kind: Secret
metadata:
  name: orders-password
stringData:
  password: example
