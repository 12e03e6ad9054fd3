core_sources += files(
  'data.c',
  'event_queue.c',
  'gateway.c',
  'gateway_config.c',
  'publish.c',
)
