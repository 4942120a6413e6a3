# Only storefront gets a copy: billing is another team's, and the Secret is in platform already.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: platform
  labels: {example.com/sync: "true"}
  annotations: {example.com/sync-to: team=web}
stringData:
  token: example
---
{apiVersion: v1, kind: Namespace, metadata: {name: storefront, labels: {team: web}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: platform, labels: {team: web}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: billing, labels: {team: finance}}}
