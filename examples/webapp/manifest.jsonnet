local controller = import 'controller.libsonnet';
local kube = import 'kube.libsonnet';
local name = controller.name, spec = controller.spec;

local container = kube.Container('app') { image: spec.image };

{
  // A Job for each image. Wave -1 holds the rollout until it is complete, and the one before it is then pruned.
  migration: if 'migrate' in spec then
    kube.Job('%s-migrate-%s' % [name[:45], std.md5(spec.image)[:8]]) + controller.wave(-1) + {
      spec+: { template+: { spec+: { containers_: { app: container { command: spec.migrate } } } } },
    },

  deployment: kube.Deployment(name) {
    spec+: {
      replicas: spec.replicas,
      template+: { spec+: { containers_: { app: container {
        ports_: { http: { containerPort: spec.port } },
        resources: { requests: { cpu: '100m' } },
      } } } },
    },
  },

  service: kube.Service(name) { target_pod: $.deployment.spec.template, port: 80 },

  ingress: if 'host' in spec then kube.Ingress(name) {
    spec: { rules: [{ host: spec.host, http: { paths: [{ path: '/', pathType: 'Prefix', backend: $.service.name_port }] } }] },
  },

  // While this exists, the Deployment's replicas are the autoscaler's to change.
  autoscaler: if 'maxReplicas' in spec then kube.HorizontalPodAutoscaler(name) {
    target: $.deployment,
    spec+: { maxReplicas: spec.maxReplicas },
  },
}
