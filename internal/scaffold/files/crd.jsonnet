local controller = import 'controller.libsonnet';
local schema = controller.schema;

controller.crd('$KIND', '$GROUP', spec={
  image: schema.string(required=true),
  replicas: schema.integer(default=1, min=1),
  port: schema.integer(default=80, min=1, max=65535),
})
