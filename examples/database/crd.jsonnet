local controller = import 'controller.libsonnet';
local schema = controller.schema;

controller.crd('Database', 'example.com', spec={
  version: schema.enum(['16', '17'], default='17'),
  storage: schema.quantity(default='1Gi'),
})
