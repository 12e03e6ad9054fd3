lib_sources += files(
  'listener.c',
  'message.c',
  'multipart.c',
  'query.c',
  'websocket.c',
  'writer.c',
)
