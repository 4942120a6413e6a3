local controller = import 'controller.libsonnet';
local kube = import 'kube.libsonnet';

local metadata = controller.object.metadata;
local team = metadata.labels['example.com/tenant'];
local size = std.get(metadata.labels, 'example.com/size', 'small');

local quotas = {
  small: { 'requests.cpu': '4', 'requests.memory': '8Gi', pods: '20' },
  large: { 'requests.cpu': '32', 'requests.memory': '64Gi', pods: '200' },
};
assert size in quotas : 'the label example.com/size must be small or large, not "%s"' % size;

local bind(role, group) = kube.RoleBinding('tenant-' + role) {
  roleRef_: kube.ClusterRole(role),
  subjects_: [kube.Group(group)],
};

// The children of a Namespace go into it.
{
  quota: kube._Object('v1', 'ResourceQuota', 'tenant') { spec: { hard: quotas[size] } },

  // Only the tenant's own namespaces may connect to its pods.
  policy: kube.NetworkPolicy('tenant') {
    spec+: {
      podSelector: {},
      ingress_: { tenant: { from: [{ namespaceSelector: { matchLabels: { 'example.com/tenant': team } } }] } },
    },
  },

  bindings: [bind('edit', team + '-developers'), bind('view', team + '-viewers')],
}
