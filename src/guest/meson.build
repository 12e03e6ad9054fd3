guest_sources += files(
  'ask.c',
  'command.c',
  'copy_up.c',
  'exec_server.c',
  'file_op.c',
  'file_watch.c',
  'init.c',
  'interpreter_op.c',
  'lfs.c',
  'shim.c',
  'user.c',
)

# Static, so that it starts fast and needs nothing from the box's root.
helpers += {'motte-guest': {
  'sources': files('main.c'),
  'link_args': ['-static-pie'],
}}

subdir('mux')
subdir('sudo')
subdir('gvisor')
subdir('microvm')
subdir('wasm')
subdir('vm')
subdir('x11')
subdir('probe')
