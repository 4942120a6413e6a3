local controller = import 'controller.libsonnet';

local secret = controller.object;
local selector = std.get(std.get(secret.metadata, 'annotations', {}), 'example.com/sync-to', '');
assert selector != '' : 'say where to copy it, with a label selector in the annotation example.com/sync-to';

[
  {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: controller.name, namespace: namespace.metadata.name },
    type: std.get(secret, 'type', 'Opaque'),
    data: std.get(secret, 'data', {}),
  }
  // The render is repeated whenever a matching namespace appears, changes or goes.
  for namespace in controller.list('namespaces', selector)
  if namespace.metadata.name != controller.namespace && !('deletionTimestamp' in namespace.metadata)
]
