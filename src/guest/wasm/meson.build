wasm_fuzz_sources = files('binary.c', 'directory.c', 'renumber.c')
# Static, so that it starts fast and no variable of the box can steer its loading.
helpers += {'motte-wasm': {
  'sources': files(
    'binary.c',
    'compiled.c',
    'directory.c',
    'launcher.c',
    'renumber.c',
    'restrict.c',
  ),
  'dependencies': [dependency('nettle', static: true)],
  'link_args': ['-static-pie'],
}}
helpers += {'motte-wasm.so': {
  'sources': files('read_only.c'),
  'link_args': ['-shared'],
}}
