core_sources += files('describe.c', 'document.c', 'duration.c', 'keys.c', 'network.c', 'policy.c', 'secrets.c', 'types.c')

install_data(meson.project_source_root() / 'schema/policy.schema.json')
