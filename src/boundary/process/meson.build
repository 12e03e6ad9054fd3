core_sources += files(
  'attributes.c',
  'init.c',
  'layout.c',
  'process.c',
  'rules.c',
  'socket_address.c',
  'sockets.c',
  'syscall_broker.c',
  'terminals.c',
)
