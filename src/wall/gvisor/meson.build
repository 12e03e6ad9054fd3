core_sources += files('gvisor.c')
more_helpers += {
  'motte-gvisor': {
    'sources': [files('execs.c', 'inside.c', 'launcher.c', 'runtime.c'), ferry_program_sources],
    'link_args': '-static-pie', # it runs in the box's root, which may be any image
  },
  'motte-gvisor-mends.so': {
    'sources': files('mends.c', 'mends_sockets.c'),
    'link_args': ['-shared', '-nostdlib', '-Wl,-z,undefs,-Bsymbolic'], # no version of any symbol
  },
}
