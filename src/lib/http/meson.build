lib_sources += files(
  'listener.c',
  'message.c',
  'multipart.c',
  'query.c',
  'reader.c',
  'websocket.c',
  'writer.c',
)
