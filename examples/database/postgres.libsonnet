// What the manifest and the backup share.
local controller = import 'controller.libsonnet';
local kube = import 'kube.libsonnet';
local name = controller.name;

{
  // The data outlives the Database, and so must the password that opens it.
  volume: kube.PersistentVolumeClaim(name) + controller.prune(false) + { storage: controller.spec.storage },
  password: kube.Secret(name + '-password') + controller.generate('password') + controller.prune(false),

  container: kube.Container('postgres') {
    image: 'postgres:' + controller.spec.version,
    volumeMounts_: { data: { mountPath: '/data' } },
  },
  pod:: { volumes_: { data: kube.PersistentVolumeClaimVolume($.volume) } },
}
