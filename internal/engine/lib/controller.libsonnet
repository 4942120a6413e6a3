// The parent, look-ups, child annotations and CRD helpers. docs/controller-library.md describes each.
local prefix = 'jsonnet-controller.io/';
local annotate(key, value) = { metadata+: { annotations+: { [prefix + key]: value } } };

local text(what, value) =
  if std.isString(value) then value else error '%s must be a string, not %s' % [what, std.type(value)];

// Makes one field of a looked-up object fail when it is read.
local poison(value, path, message) =
  if path == [] then error message
  else if std.isArray(value) then
    [if i == path[0] then poison(value[i], path[1:], message) else value[i] for i in std.range(0, std.length(value) - 1)]
  else value { [path[0]]: poison(value[path[0]], path[1:], message) };

local lookup(verb, resource, name, selector, namespace) = [
  std.foldl(function(value, field) poison(value, field.path, field.message), found.inexact, found.value)
  for found in std.native('lookup')(
    verb,
    text('the resource', resource),
    text('the name', name),
    text('the selector', selector),
    text('the namespace', namespace),
  )
];

local first(found) = if found == [] then null else found[0];

{
  name: std.extVar('name'),
  namespace: std.extVar('namespace'),
  spec: std.extVar('spec'),
  object: std.extVar('object'),

  get(resource, name, namespace=std.extVar('namespace')):: first(lookup('get', resource, name, '', namespace)),
  list(resource, selector='', namespace=std.extVar('namespace'))::
    local words =
      if std.isObject(selector) then std.join(',', [key + '=' + selector[key] for key in std.objectFields(selector)])
      else selector;
    lookup('list', resource, '', words, namespace),
  child(kind, name, namespace=std.extVar('namespace')):: first(lookup('child', kind, name, '', namespace)),
  pending(message):: { [prefix + 'pending']: std.toString(message) },

  wave(number):: annotate('wave', std.toString(number)),
  waitFor(expression):: annotate('wait-for', expression),
  prune(allowed):: annotate('prune', std.toString(allowed)),
  update(policy):: annotate('update', policy),
  adopt(allowed=true):: annotate('adopt', std.toString(allowed)),
  generate(keys):: annotate('generate', if std.isArray(keys) then std.join(',', keys) else keys),

  schema:: (import 'controller-crd.libsonnet').schema,
  crd:: (import 'controller-crd.libsonnet').crd,
}
