// The crd and schema fields of controller.libsonnet. They are apart so that a manifest never pays to load them.
local given(fields) = { [key]: fields[key] for key in std.objectFields(fields) if fields[key] != null };

// Whether a field is required is said on the field, and written on the object that holds it.
local field(type, default, required, description, more={}) =
  given({ type: type, default: default, description: description } + more) + { isRequired:: required };

local object(fields, default=null, required=false, description=null) =
  local needed = [key for key in std.objectFields(fields) if std.get(fields[key], 'isRequired', false)];
  local hasDefaults = std.any([std.objectHas(fields[key], 'default') for key in std.objectFields(fields)]);
  // The API server only fills the defaults of an object that is there.
  local fallback = if default == null && !required && needed == [] && hasDefaults then {} else default;
  field('object', fallback, required, description, { properties: fields, required: if needed != [] then needed });

local schema = {
  string(default=null, required=false, description=null, pattern=null, minLength=null, maxLength=null, format=null)::
    field('string', default, required, description, { pattern: pattern, minLength: minLength, maxLength: maxLength, format: format }),
  integer(default=null, required=false, description=null, min=null, max=null)::
    field('integer', default, required, description, { minimum: min, maximum: max }),
  number(default=null, required=false, description=null, min=null, max=null)::
    field('number', default, required, description, { minimum: min, maximum: max }),
  boolean(default=null, required=false, description=null):: field('boolean', default, required, description),
  enum(values, default=null, required=false, description=null)::
    local type =
      if !std.isNumber(values[0]) then std.type(values[0])
      else if std.all([v == std.floor(v) for v in values]) then 'integer'
      else 'number';
    field(type, default, required, description, { enum: values }),
  quantity(default=null, required=false, description=null)::
    field(null, default, required, description, {
      'x-kubernetes-int-or-string': true,
      pattern: @'^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$',
    }),
  array(items, default=null, required=false, description=null, minItems=null, maxItems=null)::
    field('array', default, required, description, { items: items, minItems: minItems, maxItems: maxItems }),
  map(values, default=null, required=false, description=null)::
    field('object', default, required, description, { additionalProperties: values }),
  object:: object,
  any(default=null, required=false, description=null)::
    field(null, default, required, description, { 'x-kubernetes-preserve-unknown-fields': true }),
};

local regularPlural(word) =
  if std.any([std.endsWith(word, ending) for ending in ['s', 'x', 'z', 'ch', 'sh']]) then word + 'es'
  else if std.endsWith(word, 'y') && std.length(word) > 1 && !std.member('aeiou', word[std.length(word) - 2]) then
    word[:std.length(word) - 1] + 'ies'
  else word + 's';

local open = { 'x-kubernetes-preserve-unknown-fields': true };

local statusSchema(fields) = {
  type: 'object',
  properties: (if fields == null then {} else fields) + {
    observedGeneration: schema.integer(),
    lastHandledSyncAt: schema.string(),
    conditions: schema.array(object({
      type: schema.string(required=true),
      status: schema.enum(['True', 'False', 'Unknown'], required=true),
      reason: schema.string(),
      message: schema.string(),
      observedGeneration: schema.integer(),
      lastTransitionTime: schema.string(format='date-time'),
    })) + { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] },
  },
} + (if fields == null then open else {});

local column(name, value) = { name: name, type: 'string' } + (if std.isString(value) then { jsonPath: value } else value);
local ready(what) = '.status.conditions[?(@.type=="Ready")].' + what;

{
  schema: schema,

  crd(kind, group, spec=null, status=null, version='v1', scope='Namespaced', plural=null, shortNames=[], columns={})::
    assert std.member(group, '.') : 'crd(kind, group): the group must be a domain such as example.com, not "%s"' % group;
    local singular = std.asciiLower(kind);
    local resource = if plural == null then regularPlural(singular) else plural;
    local specSchema = if spec == null then { type: 'object' } + open else object(spec);
    {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: resource + '.' + group },
      spec: {
        group: group,
        scope: scope,
        names: given({ kind: kind, plural: resource, singular: singular, shortNames: if shortNames != [] then shortNames }),
        versions: [{
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns:
            [column('Ready', ready('status')), column('Reason', ready('reason'))]
            + [column(name, columns[name]) for name in std.objectFields(columns)]
            + [column('Age', { type: 'date', jsonPath: '.metadata.creationTimestamp' })],
          schema: { openAPIV3Schema: object({
            spec: (if std.objectHas(specSchema, 'required') then {} else { default: {} }) + specSchema
                  + { isRequired:: std.objectHas(specSchema, 'required') },
            status: statusSchema(status),
          }, required=true) },
        }],
      },
    },
}
