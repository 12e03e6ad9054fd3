core_sources += files('wasm.c')

# Static, so that it starts fast and no variable of the box can steer its loading.
more_helpers += {'motte-wasm': {
  'sources': [
    files('launcher.c', 'binary.c', 'compiled.c', 'directory.c', 'fence.c', 'renumber.c'),
    files('../../base/hash.c', '../../confine/landlock.c'), base_sources,
  ],
  'dependencies': [dependency('nettle', static: true)],
  'link_args': ['-static-pie'],
}}
more_helpers += {'motte-wasm.so': {'sources': files('reading.c'), 'link_args': ['-shared']}}
