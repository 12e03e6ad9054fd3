core_sources += files(
  'machine.c', 'prose.c', 'traits.c',
  'explain/axes.c', 'explain/leak.c', 'explain/leaks_credentials.c', 'explain/leaks_host.c',
  'explain/leaks_network.c', 'explain/needs.c', 'explain/print.c', 'explain/profile.c',
  'explain/scene.c', 'explain/threat.c',
  'selftest/child.c', 'selftest/lab.c', 'selftest/selftest.c', 'selftest/setting.c',
  'selftest/subject.c', 'selftest/table.c', 'selftest/trial.c',
  'selftest/try_files.c', 'selftest/try_limits.c', 'selftest/try_network.c',
  'selftest/try_oversight.c', 'selftest/try_sight.c',
)

more_helpers += {
  'motte-probe': {
    'sources': files('probe/probe.c', 'probe/linux.c', 'probe/dial.c'),
    'link_args': ['-static-pie'],
  },
  'motte-probe-web': {
    'sources': files('probe/web.c', 'probe/dial.c'),
    'dependencies': [dependency('openssl', version: '>= 3')],
  },
}

wasm_probe_sources = files('probe/probe.c')
clang = find_program('clang', required: false)
wasm_flags = [
  '--target=wasm32-wasi', '-std=gnu17', '-D_GNU_SOURCE', '-O2', '-s', '-I', meson.project_source_root() / 'src',
]
if clang.found() and run_command(clang, wasm_flags, wasm_probe_sources, '-o', meson.current_build_dir() / 'trial.wasm', check: false).returncode() == 0
  wasm_probe_command = [clang, wasm_flags, '@INPUT@', '-o', '@OUTPUT@']
endif
