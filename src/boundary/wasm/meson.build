core_sources += files(
  'wasm.c',
)
