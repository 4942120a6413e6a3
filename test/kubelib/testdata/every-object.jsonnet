// Every constructor that the API server knows without a CRD, with only its required fields, and then each default
// that has to step aside.
local kube = import 'kube.libsonnet';
local pod = { spec+: { containers_: { main: kube.Container('main') { image: 'work:1', ports_: { http: { containerPort: 80 } } } } } };
local runs = { spec+: { template+: pod } };
{
  namespace: kube.Namespace('every'),
  account: kube.ServiceAccount('every'),
  volume: kube.PersistentVolume('every') { spec+: { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'] } + kube.HostPathVolume('/data') },
  claim: kube.PersistentVolumeClaim('every') { storage: '1Gi' },
  class: kube.StorageClass('every') { provisioner: 'example.com/disk' },
  config: kube.ConfigMap('every') { data: { key: 'value' } },
  secret: kube.Secret('every') { data_: { key: 'välue' } },
  endpoints: kube.Endpoints('every') { local e = self, subsets: [{ addresses: [e.Ip('192.0.2.1')], ports: [e.Port(443)] }] },
  pod: kube.Pod('every') + pod + { spec+: {
    volumes_: {
      empty_dir: kube.EmptyDirVolume(),
      host: kube.HostPathVolume('/var/log'),
      git: kube.GitRepoVolume('https://example.com/r.git', 'v1'),
      secret: kube.SecretVolume($.secret),
      config: kube.ConfigMapVolume($.config),
      claim: kube.PersistentVolumeClaimVolume($.claim),
    },
    containers_+: { main+: { env_: {
      A: kube.ConfigMapRef($.config, 'key'),
      B: kube.SecretKeyRef($.secret, 'key'),
      C: kube.FieldRef('metadata.name'),
      D: kube.ResourceFieldRef('limits.memory', '1Mi'),
      E: 1,
      F: true,
    } } },
  } },
  deployment: kube.Deployment('every') + runs,
  set: kube.StatefulSet('every') + runs + { spec+: { volumeClaimTemplates_: { data: { storage: '1Gi' } } } },
  daemon: kube.DaemonSet('every') + runs,
  job: kube.Job('every') + runs,
  bareJob: kube._Object('batch/v1', 'Job', 'bare') { spec: kube.JobSpec } + runs,
  cron: kube.CronJob('every') { spec+: { schedule: '@daily', jobTemplate+: runs } },
  autoscaler: kube.HorizontalPodAutoscaler('every') { target: $.deployment, spec+: { maxReplicas: 2 } },
  budget: kube.PodDisruptionBudget('every') { target_pod: $.deployment.spec.template },
  service: kube.Service('every') { target_pod: $.deployment.spec.template },
  ingress: kube.Ingress('every') { spec: { rules: [{ host: 'a.example.com' }, { http: { paths: [{ path: '/', backend: $.service.name_port }] } }] } },
  policy: kube.NetworkPolicy('every'),
  role: kube.Role('every'),
  clusterRole: kube.ClusterRole('every:one'),
  binding: kube.RoleBinding('every') { subjects_: [$.account, kube.User('ops'), kube.Group('oncall')], roleRef_: $.role },
  clusterBinding: kube.ClusterRoleBinding('every') { subjects_: [$.account], roleRef_: $.clusterRole },
  definition: kube.CustomResourceDefinition('example.com', 'v1', 'Thing'),

  recreated: kube.Deployment('recreated') + runs + { spec+: { strategy+: { type: 'Recreate' } } },
  manual: kube.StatefulSet('manual') + runs + { spec+: { updateStrategy+: { type: 'OnDelete' } } },
  unavailable: kube.PodDisruptionBudget('unavailable') { target_pod: $.pod, spec+: { maxUnavailable: 1 } },
}
