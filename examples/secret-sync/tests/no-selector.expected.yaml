parent: Secret default/registry
error: say where to copy it
