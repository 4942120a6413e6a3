local controller = import 'controller.libsonnet';
local schema = controller.schema;

controller.crd(
  'WebApp',
  'example.com',
  spec={
    image: schema.string(required=true),
    port: schema.integer(default=80, min=1, max=65535),
    replicas: schema.integer(default=1, min=1),
    maxReplicas: schema.integer(min=1, description='Autoscale between replicas and this.'),
    host: schema.string(description='Serve the app at this host name.'),
    migrate: schema.array(schema.string(), description='A command to run once for each image, before its rollout.'),
  },
  status={ url: schema.string() },
  columns={ URL: '.status.url' },
)
