core_sources += files(
  'machine.c', 'prose.c', 'traits.c',
  'explain/axes.c', 'explain/leak.c', 'explain/leaks_credentials.c', 'explain/leaks_data.c',
  'explain/leaks_host.c', 'explain/leaks_network.c', 'explain/needs.c', 'explain/print.c', 'explain/profile.c',
  'explain/scene.c', 'explain/threat.c',
  'selftest/child.c', 'selftest/lab.c', 'selftest/selftest.c', 'selftest/setting.c',
  'selftest/subject.c', 'selftest/table.c', 'selftest/trial.c',
  'selftest/try_files.c', 'selftest/try_limits.c', 'selftest/try_network.c',
  'selftest/try_oversight.c', 'selftest/try_sight.c',
)

wasm_probe_sources = files('probe/probe.c', 'probe/network.c', 'probe/dial.c')
more_helpers += {
  'motte-probe': {
    'sources': wasm_probe_sources + files('probe/linux.c'),
    'link_args': ['-static-pie'],
  },
  'motte-probe-web': {
    'sources': files('probe/web.c'),
    'dependencies': [dependency('openssl', version: '>= 3')],
  },
}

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
