wasm_probe_sources = files('dial.c', 'network.c', 'probe.c')
helpers += {'motte-probe': {
  'sources': [wasm_probe_sources, files('linux.c')],
  'link_args': ['-static-pie'],
}}

clang = find_program('clang', required: false)
wasm_compiler = [
  clang, '--target=wasm32-wasi', '-std=gnu17', '-D_GNU_SOURCE', '-O2', '-s',
  '-I', meson.project_source_root() / 'src',
]
# clang may be there without the library or the linker for WASI.
if clang.found() and run_command(
  wasm_compiler, wasm_probe_sources, '-o', meson.project_build_root() / 'trial.wasm', check: false,
).returncode() == 0
  wasm_probe_command = wasm_compiler + ['@INPUT@', '-o', '@OUTPUT@']
endif
