core_sources += files(
  'box_ports.c',
  'data.c',
  'event_queue.c',
  'gateway.c',
  'gateway_config.c',
  'publish.c',
)
