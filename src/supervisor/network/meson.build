core_sources += files(
  'body_redaction.c',
  'box_ports.c',
  'data.c',
  'event_queue.c',
  'gateway.c',
  'gateway_config.c',
  'publish.c',
)
