core_sources += files(
  'data.c',
  'gateway.c',
  'gateway_config.c',
  'publish.c',
)
