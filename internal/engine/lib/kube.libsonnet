// Constructors for common Kubernetes objects. docs/kube-library.md is the reference.
//
// A field that ends in _ is a hidden map from which the API's list is made, so that a mixin can change one entry.
// Constructors call each other through $, so that a library which extends one changes all that build on it.

local rbacGroup = 'rbac.authorization.k8s.io';

// Field names are fixed before later mixins are seen, so a default that has to step aside becomes null.
local onlyIf(wanted, value) = if wanted then value else null;

// Unlike std.get, this treats null as unset.
local field(o, name, default) = if name in o && o[name] != null then o[name] else default;

local presentKeys(map) = [key for key in std.objectFields(map) if map[key] != null];

local describe(o) = o.kind + ' ' + o.metadata.name;

local required(o, name) = error describe(o) + ' needs ' + name;

// A child without a namespace goes to its parent's, or into a parent that is a Namespace.
local namespaceOf(o) =
  if field(o.metadata, 'namespace', '') != '' then o.metadata.namespace
  else if std.extVar('namespace') != '' then std.extVar('namespace')
  else if std.extVar('object').kind == 'Namespace' then std.extVar('name')
  else required(o, 'metadata.namespace, because its parent is cluster-scoped');

local containerPorts(podSpec, protocol) = [
  port.containerPort
  for container in podSpec.containers
  for port in field(container, 'ports', [])
  if field(port, 'protocol', 'TCP') == protocol
];

local rolling(settings) = {
  type: 'RollingUpdate',
  rollingUpdate: onlyIf(self.type == 'RollingUpdate', settings),
};

local isDigits(text) = std.all([c >= '0' && c <= '9' for c in std.stringChars(text)]);

// Each unit is a multiplier and a divisor, since 0.001 has no exact binary form.
local units =
  { '': [1, 1], K: [1e3, 1], m: [1, 1e3], u: [1, 1e6], n: [1, 1e9] }
  + { ['kMGTPE'[i]]: [std.pow(1000, i + 1), 1] for i in std.range(0, 5) }
  + { ['KMGTPE'[i] + 'i']: [std.pow(1024, i + 1), 1] for i in std.range(0, 5) };

local unsigned(text) = if std.startsWith(text, '-') || std.startsWith(text, '+') then text[1:] else text;

local parseQuantity(text) =
  local invalid = error 'siToNum: %s is not a quantity such as 500m, 1.5Gi or 2e3' % std.escapeStringJson(text);
  local sign(s) = if std.startsWith(s, '-') then -1 else 1;
  local body = unsigned(text);
  local suffix = std.lstripChars(body, '0123456789.');
  local parts = std.split(body[:std.length(body) - std.length(suffix)], '.');
  local digits = std.join('', parts);
  local decimals = if std.length(parts) == 2 then std.length(parts[1]) else 0;
  local exponent = unsigned(suffix[1:]);
  local unit =
    if suffix in units then units[suffix]
    else if std.asciiLower(suffix[0]) != 'e' || exponent == '' || !isDigits(exponent) then invalid
    else if sign(suffix[1:]) > 0 then [std.pow(10, std.parseInt(exponent)), 1]
    else [1, std.pow(10, std.parseInt(exponent))];
  if digits == '' || std.length(parts) > 2 then invalid
  else sign(text) * std.parseInt(digits) * unit[0] / (unit[1] * std.pow(10, decimals));

{
  // Helpers

  objectValues(o):: std.objectValues(o),
  objectItems(o):: [[key, o[key]] for key in std.objectFields(o)],
  hyphenate(s):: std.strReplace(s, '_', '-'),
  parseOctal(s):: std.parseOctal(s),
  mapToNamedList(o):: [{ name: $.hyphenate(key) } + o[key] for key in presentKeys(o)],
  filterMapByFields(o, fields):: { [key]: o[key] for key in std.set(fields) if std.objectHas(o, key) },
  siToNum(n):: if std.isNumber(n) then n else parseQuantity(n),
  toLower(s):: std.asciiLower(s),
  toUpper(s):: std.asciiUpper(s),

  // Base

  _Object(apiVersion, kind, name):: {
    apiVersion: apiVersion,
    kind: kind,
    metadata: {
      name: name,
      labels: { name: std.strReplace(name, ':', '-') },
      annotations: {},
    },
  },

  List():: {
    apiVersion: 'v1',
    kind: 'List',
    items_:: {},
    items: [self.items_[key] for key in presentKeys(self.items_)],
  },

  // Plain objects

  Namespace(name):: $._Object('v1', 'Namespace', name),
  ServiceAccount(name):: $._Object('v1', 'ServiceAccount', name),
  PersistentVolume(name):: $._Object('v1', 'PersistentVolume', name) { spec: {} },
  Pod(name):: $._Object('v1', 'Pod', name) { spec: $.PodSpec },

  Endpoints(name):: $._Object('v1', 'Endpoints', name) {
    Ip(addr):: { ip: addr },
    Port(p):: { port: p },
    subsets: [],
  },

  StorageClass(name):: $._Object('storage.k8s.io/v1', 'StorageClass', name) {
    provisioner: required(self, 'provisioner'),
  },

  ConfigMap(name):: $._Object('v1', 'ConfigMap', name) {
    local data = field(self, 'data', {}),
    local others = [key for key in std.objectFields(data) if !std.isString(data[key])],
    assert others == [] : '%s: data.%s must be a string; use std.toString' % [describe(self), others[0]],
    data: {},
  },

  Secret(name):: $._Object('v1', 'Secret', name) {
    local secret = self,
    local encode(key) =
      local value = secret.data_[key];
      if std.isString(value) then std.base64(std.encodeUTF8(value))
      else if std.isArray(value) then std.base64(value)
      else error '%s: data_.%s must be a string; use std.toString' % [describe(secret), key],
    type: 'Opaque',
    data_:: {},
    data: { [key]: encode(key) for key in presentKeys(secret.data_) },
  },

  SealedSecret(name):: $._Object('bitnami.com/v1alpha1', 'SealedSecret', name) {
    local sealed = self,
    spec: {
      datalines_:: required(sealed, 'spec.datalines_'),
      data: std.strReplace(self.datalines_, '\n', ''),
    },
  },

  // A default inside a list that the caller writes is out of a mixin's reach, so the renderer fills in pathType.
  Ingress(name):: $._Object('networking.k8s.io/v1', 'Ingress', name) {
    local relative = [
      entry.path
      for rule in field(self.spec, 'rules', [])
      for entry in field(field(rule, 'http', {}), 'paths', [])
      if !std.startsWith(field(entry, 'path', '/'), '/')
    ],
    assert relative == [] : '%s: the path "%s" must be absolute; start it with /' % [describe(self), relative[0]],
    spec: {},
  },

  PersistentVolumeClaim(name):: $._Object('v1', 'PersistentVolumeClaim', name) {
    local claim = self,
    storage:: required(claim, 'storage'),
    storageClass:: null,
    spec: {
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: claim.storage } },
      [if claim.storageClass != null then 'storageClassName']: claim.storageClass,
    },
  },

  // Containers

  Container(name):: {
    assert !field(self, 'tty', false) || field(self, 'stdin', false) : 'Container %s: tty needs stdin' % self.name,

    name: name,
    image: error 'Container %s needs image' % self.name,
    imagePullPolicy: if std.endsWith(self.image, ':latest') then 'Always' else 'IfNotPresent',
    stdin: false,
    tty: false,

    envList(map):: [
      if std.isObject(map[key]) then { name: key, valueFrom: map[key] }
      else if map[key] == null then { name: key }
      else { name: key, value: std.toString(map[key]) }
      for key in std.objectFields(map)
    ],
    env_:: {},
    env: self.envList(self.env_),
    args_:: {},
    args: ['--' + key + '=' + std.toString(self.args_[key]) for key in presentKeys(self.args_)],
    ports_:: {},
    ports: $.mapToNamedList(self.ports_),
    volumeMounts_:: {},
    volumeMounts: $.mapToNamedList(self.volumeMounts_),
  },

  PodSpec:: {
    local keys = presentKeys(self.containers_),
    local first = self.default_container,
    assert std.length(self.containers) > 0 : 'a pod needs at least one container in containers_',

    containers_:: {},
    default_container:: if std.member(keys, 'default') then 'default' else keys[0],
    containers:
      if keys == [] then []
      else if !std.member(keys, first) then error 'default_container is "%s", but containers_ has only %s' % [first, std.join(', ', keys)]
      else [{ name: $.hyphenate(key) } + self.containers_[key] for key in [first] + [k for k in keys if k != first]],
    initContainers_:: {},
    initContainers: $.mapToNamedList(self.initContainers_),
    volumes_:: {},
    volumes: $.mapToNamedList(self.volumes_),
    imagePullSecrets: [],
    terminationGracePeriodSeconds: 30,

    ports(protocol):: containerPorts(self, protocol),
  },

  // Workloads

  local workload(kind, name) = $._Object('apps/v1', kind, name) {
    local owner = self,
    spec: {
      local spec = self,
      selector: { matchLabels: spec.template.metadata.labels },
      template: {
        metadata: { labels: owner.metadata.labels, annotations: {} },
        spec: $.PodSpec,
      },
    },
  },

  Deployment(name):: workload('Deployment', name) {
    local deployment = self,
    spec+: {
      // A second pod could not mount the claim while the first one holds it.
      local hasClaim = std.any(['persistentVolumeClaim' in volume for volume in field(self.template.spec, 'volumes', [])]),
      assert field(self, 'replicas', 1) >= 1 : describe(deployment) + ': replicas must be at least 1',
      replicas: 1,
      minReadySeconds: 30,
      strategy: rolling(if hasClaim then { maxSurge: 0, maxUnavailable: 1 } else { maxSurge: '25%', maxUnavailable: '25%' }),
    },
  },

  StatefulSet(name):: workload('StatefulSet', name) {
    spec+: {
      replicas: 1,
      serviceName: name,
      updateStrategy: rolling({ partition: 0 }),
      volumeClaimTemplates_:: {},
      volumeClaimTemplates: [
        std.prune($.PersistentVolumeClaim($.hyphenate(key)) + self.volumeClaimTemplates_[key] + { apiVersion:: super.apiVersion, kind:: super.kind })
        for key in presentKeys(self.volumeClaimTemplates_)
      ],
    },
  },

  DaemonSet(name):: workload('DaemonSet', name) {
    spec+: { updateStrategy: rolling({ maxUnavailable: 1 }) },
  },

  JobSpec:: {
    completions: 1,
    parallelism: 1,
    template: { spec: $.PodSpec { restartPolicy: 'OnFailure' } },
  },

  local jobSpecOf(owner) = $.JobSpec { template+: { metadata+: { labels: owner.metadata.labels } } },

  Job(name):: $._Object('batch/v1', 'Job', name) { spec: jobSpecOf(self) },

  CronJob(name):: $._Object('batch/v1', 'CronJob', name) {
    local cron = self,
    spec: {
      schedule: required(cron, 'spec.schedule'),
      concurrencyPolicy: 'Forbid',
      successfulJobsHistoryLimit: 10,
      failedJobsHistoryLimit: 20,
      jobTemplate: { spec: jobSpecOf(cron) },
    },
  },

  CrossVersionObjectReference(target):: {
    apiVersion: target.apiVersion,
    kind: target.kind,
    name: target.metadata.name,
  },

  HorizontalPodAutoscaler(name):: $._Object('autoscaling/v1', 'HorizontalPodAutoscaler', name) {
    local autoscaler = self,
    target:: required(autoscaler, 'target'),
    spec: {
      assert self.maxReplicas >= field(self, 'minReplicas', 1) : describe(autoscaler) + ': maxReplicas must not be below minReplicas',
      scaleTargetRef: $.CrossVersionObjectReference(autoscaler.target),
      minReplicas: field(autoscaler.target.spec, 'replicas', 1),
      maxReplicas: required(autoscaler, 'spec.maxReplicas'),
    },
  },

  PodDisruptionBudget(name):: $._Object('policy/v1', 'PodDisruptionBudget', name) {
    local budget = self,
    target_pod:: required(budget, 'target_pod'),
    spec: {
      minAvailable: onlyIf(field(self, 'maxUnavailable', null) == null, 1),
      selector: { matchLabels: budget.target_pod.metadata.labels },
    },
  },

  // Service

  Service(name):: $._Object('v1', 'Service', name) {
    local service = self,
    local firstPort = service.spec.ports[0].port,
    local targetPort =
      local ports = field(service.target_pod.spec.containers[0], 'ports', []);
      if ports == [] then required(service, 'spec.ports, or a port on the first container of target_pod')
      else ports[0].containerPort,

    target_pod:: required(service, 'target_pod'),
    port:: targetPort,
    host:: service.metadata.name + '.' + namespaceOf(service) + '.svc',
    host_colon_port:: service.host + ':' + firstPort,
    http_url:: 'http://' + service.host_colon_port + '/',
    proxy_urlpath:: '/api/v1/namespaces/%s/services/%s/proxy/' % [namespaceOf(service), service.metadata.name],
    name_port:: { service: { name: service.metadata.name, port: { number: firstPort } } },
    spec: {
      type: 'ClusterIP',
      selector: service.target_pod.metadata.labels,
      ports: [{ port: service.port, targetPort: targetPort }],
    },
  },

  // Volumes

  EmptyDirVolume():: { emptyDir: {} },
  HostPathVolume(path, type=''):: { hostPath: { path: path, type: type } },
  GitRepoVolume(repository, revision):: { gitRepo: { repository: repository, revision: revision } },
  SecretVolume(secret):: { secret: { secretName: secret.metadata.name } },
  ConfigMapVolume(configmap):: { configMap: { name: configmap.metadata.name } },
  PersistentVolumeClaimVolume(pvc):: { persistentVolumeClaim: { claimName: pvc.metadata.name } },

  // Sources of environment variables

  local keyRef(o, key, keys) =
    if std.member(keys, key) then { name: o.metadata.name, key: key }
    else error '%s has no key "%s"; its keys are: %s' % [describe(o), key, std.join(', ', keys)],

  ConfigMapRef(configmap, key):: {
    configMapKeyRef: keyRef(configmap, key, std.objectFields(field(configmap, 'data', {}))),
  },

  SecretKeyRef(secret, key):: {
    local generate = field(field(secret.metadata, 'annotations', {}), 'jsonnet-controller.io/generate', ''),
    local generated = [std.stripChars(name, ' \t\n') for name in std.split(generate, ',') if name != ''],
    secretKeyRef: keyRef(secret, key, std.objectFields(field(secret, 'data', {}) + field(secret, 'stringData', {})) + generated),
  },

  FieldRef(key):: { fieldRef: { apiVersion: 'v1', fieldPath: key } },
  ResourceFieldRef(key, divisor='1'):: { resourceFieldRef: { resource: key, divisor: std.toString(divisor) } },

  // Access

  Role(name):: $._Object(rbacGroup + '/v1', 'Role', name) { rules: [] },

  // Kubernetes writes the rules of an aggregated role.
  ClusterRole(name):: $._Object(rbacGroup + '/v1', 'ClusterRole', name) {
    rules: onlyIf(field(self, 'aggregationRule', null) == null, []),
  },

  User(name):: { apiGroup: rbacGroup, kind: 'User', name: name },
  Group(name):: { apiGroup: rbacGroup, kind: 'Group', name: name },

  local subject(o) =
    if !('metadata' in o) then o
    else if o.kind == 'ServiceAccount' then { kind: o.kind, name: o.metadata.name, namespace: namespaceOf(o) }
    else { apiGroup: rbacGroup, kind: o.kind, name: o.metadata.name },

  RoleBinding(name):: $._Object(rbacGroup + '/v1', 'RoleBinding', name) {
    local binding = self,
    local subjects = if std.isObject(binding.subjects_) then std.objectValues(binding.subjects_) else binding.subjects_,
    subjects_:: [],
    subjects: [subject(o) for o in subjects if o != null],
    roleRef_:: required(binding, 'roleRef_'),
    roleRef: { apiGroup: rbacGroup, kind: binding.roleRef_.kind, name: binding.roleRef_.metadata.name },
  },

  ClusterRoleBinding(name):: $.RoleBinding(name) { kind: 'ClusterRoleBinding' },

  // Network

  NetworkPolicy(name):: $._Object('networking.k8s.io/v1', 'NetworkPolicy', name) {
    spec: {
      podSelector: {},
      ingress_:: {},
      ingress: [self.ingress_[key] for key in presentKeys(self.ingress_)],
      egress_:: {},
      egress: [self.egress_[key] for key in presentKeys(self.egress_)],
      policyTypes: [type for type in ['Ingress', 'Egress'] if field(self, std.asciiLower(type), []) != []],
    },
  },

  podRef(obj)::
    local spec = field(obj, 'spec', {});
    if 'containers' in spec then obj
    else if 'jobTemplate' in spec then spec.jobTemplate.spec.template
    else if 'template' in spec then spec.template
    else error 'podRef: %s is not a pod and has no pod template' % describe(obj),

  podLabelsSelector(obj, filter=null)::
    local all = $.podRef(obj).metadata.labels;
    local labels = if filter == null then all else $.filterMapByFields(all, filter);
    { podSelector: { [if std.length(labels) > 0 then 'matchLabels']: labels } },

  podsPorts(obj_list):: [
    { port: port, protocol: protocol }
    for protocol in ['TCP', 'UDP', 'SCTP']
    for obj in obj_list
    for port in containerPorts($.podRef(obj).spec, protocol)
  ],

  // Definitions

  CustomResourceDefinition(group, version, kind):: {
    local definition = self,
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: definition.spec.names.plural + '.' + definition.spec.group },
    spec: {
      local spec = self,
      group: group,
      scope: 'Namespaced',
      names: {
        kind: kind,
        listKind: self.kind + 'List',
        singular: std.asciiLower(self.kind),
        plural: self.singular + 's',
      },
      version:: version,
      versions: [{
        name: spec.version,
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      }],
    },
  },

  ThirdPartyResource(name):: error 'Kubernetes no longer has ThirdPartyResource: use CustomResourceDefinition(group, version, kind)',
}
