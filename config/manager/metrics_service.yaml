apiVersion: v1
kind: Service
metadata:
  name: jsonnet-controller-metrics
spec:
  selector:
    app.kubernetes.io/name: jsonnet-controller
    app.kubernetes.io/component: manager
  ports:
    - name: https
      port: 8443
      targetPort: metrics
