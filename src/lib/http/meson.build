lib_sources += files(
  'listener.c',
  'message.c',
  'multipart.c',
  'port_name.c',
  'query.c',
  'reader.c',
  'tls.c',
  'websocket.c',
  'writer.c',
)
