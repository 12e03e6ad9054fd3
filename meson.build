project(
  'motte', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: [
    'c_std=gnu17', 'buildtype=debugoptimized', 'warning_level=2', 'werror=true', 'b_pie=true',
  ],
)

data_dir = get_option('datadir') / 'motte'
libexec_dir = get_option('libexecdir') / 'motte'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DMOTTE_VERSION="@0@"'.format(meson.project_version()),
  '-DMOTTE_DATA_DIR="@0@"'.format(get_option('prefix') / data_dir),
  '-DMOTTE_LIBEXEC_FROM_BIN="@0@"'.format('..' / libexec_dir),
  '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', '-fstack-protector-strong', '-fstack-clash-protection',
  '-Wconversion', '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wimplicit-fallthrough',
  '-Wno-missing-field-initializers', # tables leave their last columns out
  language: 'c',
)
add_project_arguments(
  host_machine.cpu_family() == 'aarch64' ? '-mbranch-protection=standard' : '-fcf-protection',
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

includes = include_directories('src')
common_libraries = [
  dependency('jansson'), dependency('nettle'), dependency('hogweed'), dependency('gmp'),
]
libraries = common_libraries + dependency('yaml-0.1')

# Each part may include only those before it.
core_sources = []
helpers = []
more_helpers = {} # by name: `sources`, and perhaps `dependencies`, `link_args` and `core: true`
foreach part : [
  'base', 'confine', 'tty', 'guest', 'ferry', 'state', 'net', 'policy', 'audit', 'git',
  'workspace', 'image', 'box', 'wall', 'gateway', 'data', 'run', 'berth', 'assess', 'report', 'mcp', 'serve',
  'browser', 'desktop', 'cli',
]
  subdir('src' / part)
endforeach

core = static_library('core', core_sources, include_directories: includes, dependencies: libraries)
motte = executable(
  'motte', cli_sources,
  link_with: core, include_directories: includes, dependencies: libraries, install: true,
)

# Static, so that it starts fast and needs nothing from the box's root.
helpers += executable(
  'motte-guest', guest_sources, ferry_sources, base_sources, filter_sources, tty_sources,
  include_directories: includes, link_args: '-static-pie',
  install: true, install_dir: libexec_dir,
)

# On its own, so that only a run that uses the network pays for loading TLS.
helpers += executable(
  'motte-gateway', gateway_main, gateway_sources, net_sources, base_sources, filter_sources, login_file_source, files('src/base/spellings.c'),
  'src/base/glob.c', 'src/base/json.c', 'src/confine/landlock.c',
  include_directories: includes, dependencies: common_libraries + gateway_libraries,
  install: true, install_dir: libexec_dir,
)

foreach name, helper : more_helpers
  helpers += executable(
    name, helper['sources'],
    include_directories: includes, dependencies: helper.get('dependencies', []),
    link_with: helper.get('core', false) ? core : [], link_args: helper.get('link_args', []),
    install: true, install_dir: libexec_dir,
  )
endforeach

# For `motte selftest`, where there is a compiler for it.
if get_variable('wasm_probe_command', []).length() > 0
  helpers += custom_target(
    input: wasm_probe_sources, output: 'motte-probe.wasm', command: wasm_probe_command,
    install: true, install_dir: libexec_dir, install_mode: 'rwxr-xr-x',
  )
endif

subdir('packaging')
alias_target('programs', motte, helpers, manual_page)

subdir('tests/unit')
if get_variable('can_fuzz', false)
  subdir('tests/fuzz')
endif
