local controller = import 'controller.libsonnet';
local kube = import 'kube.libsonnet';
local postgres = import 'postgres.libsonnet';
local name = controller.name;

{
  volume: postgres.volume,
  password: postgres.password,

  server: kube.StatefulSet(name) {
    spec+: { template+: { spec+: postgres.pod { containers_: { postgres: postgres.container {
      env_: { PGDATA: '/data/postgres', POSTGRES_PASSWORD: kube.SecretKeyRef(postgres.password, 'password') },
      ports_: { postgres: { containerPort: 5432 } },
    } } } } },
  },

  service: kube.Service(name) { target_pod: $.server.spec.template },

  // The password only exists once its Secret has been applied.
  local generated = controller.child('Secret', postgres.password.metadata.name),
  connection: if generated == null then controller.pending('the password is being generated') else
    kube.Secret(name + '-connection') {
      data_: { url: 'postgres://postgres:%s@%s.%s.svc:5432' % [std.base64Decode(generated.data.password), name, controller.namespace] },
    },
}
