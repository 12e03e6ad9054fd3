gvisor_fuzz_sources = files('execs.c')
# Static, since the box's root may be any image.
helpers += {'motte-gvisor': {
  'sources': files(
    'execs.c',
    'inside.c',
    'launcher.c',
    'runsc.c',
  ),
  'link_args': ['-static-pie'],
}}
# It asks for no version of any symbol.
helpers += {'motte-gvisor-compat.so': {
  'sources': files('compat.c', 'compat_sockets.c'),
  'link_args': ['-shared', '-nostdlib', '-Wl,-z,undefs,-Bsymbolic'],
}}
