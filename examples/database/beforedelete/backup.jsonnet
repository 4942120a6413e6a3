local controller = import 'controller.libsonnet';
local kube = import 'kube.libsonnet';
local postgres = import 'postgres.libsonnet';
local name = controller.name;

// The server stays up until this Job is complete.
kube.Job(name + '-backup') {
  metadata: { generateName: name + '-backup-' },
  spec+: { template+: {
    metadata: {},
    spec+: postgres.pod {
      // The volume can only be mounted on one node, which is the server's.
      affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [
        { labelSelector: { matchLabels: { name: name } }, topologyKey: 'kubernetes.io/hostname' },
      ] } },
      containers_: { backup: postgres.container {
        command: ['pg_dumpall', '--host', name, '--username', 'postgres', '--file', '/data/backup.sql'],
        env_: { PGPASSWORD: kube.SecretKeyRef(postgres.password, 'password') },
      } },
    },
  } },
}
