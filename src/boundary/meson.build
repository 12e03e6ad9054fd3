core_sources += files(
  'boundary.c',
)

subdir('container')
subdir('process')
subdir('gvisor')
subdir('microvm')
subdir('wasm')
subdir('vm')
