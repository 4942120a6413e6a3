apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels:
    team: web
---
apiVersion: v1
kind: Secret
metadata:
  name: registry
  labels:
    example.com/sync: "true"
  annotations:
    example.com/sync-to: team=web
data:
  token: ZXhhbXBsZQ==
