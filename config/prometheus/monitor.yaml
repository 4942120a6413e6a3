apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: jsonnet-controller
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jsonnet-controller
  endpoints:
    - port: https
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The certificate is self-signed. With --metrics-cert-path, put its `ca` and `serverName` here instead.
        insecureSkipVerify: true
