core_sources += files(
  'attributes.c', 'keeper.c', 'layout.c', 'process.c', 'rules.c', 'sockets.c', 'steward.c',
  'terminals.c',
)
