# With only an image, the port and the replicas come from the CRD.
apiVersion: example.com/v1
kind: WebApp
metadata:
  name: hello
  namespace: shop
spec:
  image: nginx:1.28
