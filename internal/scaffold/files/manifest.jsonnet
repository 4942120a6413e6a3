// The children of one $KIND. What is added here is created, and what is removed is deleted.
local controller = import 'controller.libsonnet';
local name = controller.name, spec = controller.spec;
local labels = { 'app.kubernetes.io/name': '$SINGULAR', 'app.kubernetes.io/instance': name };

{
  deployment: {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: name },
    spec: {
      replicas: spec.replicas,
      selector: { matchLabels: labels },
      template: {
        metadata: { labels: labels },
        spec: { containers: [{ name: 'app', image: spec.image, ports: [{ containerPort: spec.port }] }] },
      },
    },
  },

  service: {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: name },
    spec: { selector: labels, ports: [{ port: 80, targetPort: spec.port }] },
  },
}
