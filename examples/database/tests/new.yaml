# The password does not exist yet, so the connection Secret is pending.
apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  storage: 5Gi
