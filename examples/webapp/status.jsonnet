local controller = import 'controller.libsonnet';

{
  url: 'http://' + std.get(controller.spec, 'host', '%s.%s.svc' % [controller.name, controller.namespace]),
}
