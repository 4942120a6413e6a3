local name = std.extVar('name'), spec = std.extVar('spec');
local labels = { app: name };
[
  { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: name }, data: { message: spec.message, template: 'first' } },
  { apiVersion: 'v1', kind: 'Service', metadata: { name: name }, spec: { clusterIP: 'None', selector: labels, ports: [{ port: 80 }] } },
  {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: name },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels: labels }, spec: { containers: [{ name: 'app', image: 'app:1' }] } },
    },
  },
]
