local controller = import 'controller.libsonnet';

local spec = controller.spec;
local port = std.get(std.get(controller.object.metadata, 'annotations', {}), 'example.com/service-per-pod');
local first = std.get(std.get(spec, 'ordinals', {}), 'start', 0);

// Without the annotation this yields nothing, and a parent with no children gets no marks.
if port != null then [
  local pod = '%s-%d' % [controller.name, ordinal];
  {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: pod },
    spec: { selector: { 'statefulset.kubernetes.io/pod-name': pod }, ports: [{ port: std.parseInt(port) }] },
  }
  for ordinal in std.range(first, first + std.get(spec, 'replicas', 1) - 1)
]
