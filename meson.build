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
compiler = meson.get_compiler('c')
if compiler.get_id() == 'clang' and compiler.version().version_compare('>14.1')
  # Its -Wconversion takes this in, but in C such a constant is an int.
  add_project_arguments('-Wno-enum-float-conversion', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

# Each page of a program is paid for at each start of a box.
add_project_arguments('-ffunction-sections', '-fdata-sections', language: 'c')
add_project_link_arguments('-Wl,--gc-sections', language: 'c')
if meson.get_compiler('c').compiles(
  '#include <features.h>\n_Static_assert(__GLIBC_PREREQ(2, 36), "");', name: 'glibc has DT_RELR',
)
  add_project_link_arguments('-Wl,-z,pack-relative-relocs', language: 'c')
endif

includes = include_directories('src')
jansson = dependency('jansson')
nettle = [dependency('nettle'), dependency('hogweed'), dependency('gmp')]
yaml = dependency('yaml-0.1')
openssl = dependency('openssl', version: '>= 3')
zlib = dependency('zlib')
libarchive = dependency('libarchive')
seccomp = dependency('libseccomp', version: '>= 2.5')
llhttp = dependency('libllhttp', required: false)
if not llhttp.found() # Debian 12 has only its sources, in node-llhttp.
  llhttp_includes = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_includes,
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      include_directories: llhttp_includes, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'],
    ),
  )
endif
core_libraries = [jansson, nettle, yaml]

# The archives below take only these libraries' headers. Each program names what it links, so
# none loads a library that it does not use.
headers = []
foreach library : nettle + [jansson, yaml, llhttp]
  headers += library.partial_dependency(compile_args: true, includes: true)
endforeach

lib_sources = []
guest_sources = []
core_sources = []
helpers = {} # the programs in libexec, by name: `sources`, and perhaps `dependencies` and `link_args`

# Each folder may include only those before it.
foreach folder : [
  'lib', 'guest', 'state', 'policy', 'record', 'workspace', 'image', 'box', 'dotfiles', 'boundary',
  'helpers', 'supervisor', 'builder', 'client', 'inspect', 'frontends', 'cli',
]
  subdir('src' / folder)
endforeach
subdir('src/guest/interpreter') # Python, which the frontends carry as text

# A program gets from these only the files that it calls.
shared_sources = lib_sources + guest_sources + core_sources
archives = [
  static_library('core', shared_sources, include_directories: includes, dependencies: headers),
  base,
]

# To load shared libraries takes a fifth of a start, and their mappings slow each fork. Not every
# distribution has static ones.
motte_libraries = headers
motte_link_args = ['-static-pie']
foreach name : ['jansson', 'hogweed', 'nettle', 'gmp', 'yaml']
  motte_libraries += compiler.find_library(name, static: true, required: false)
  if not (get_option('static') and motte_libraries[-1].found())
    motte_libraries = core_libraries
    motte_link_args = []
    break
  endif
endforeach
motte = executable(
  'motte', cli_sources,
  link_with: archives, include_directories: includes, dependencies: motte_libraries, install: true,
  link_args: motte_link_args + '-Wl,--wrap=free,--wrap=realloc', # see src/lib/os/wipe_on_free.c
)
programs = [motte]
foreach name, helper : helpers
  programs += executable(
    name, helper['sources'],
    link_with: archives, include_directories: includes, dependencies: helper.get('dependencies', []),
    link_args: helper.get('link_args', []), install: true, install_dir: libexec_dir,
  )
endforeach

# For `motte selftest`, where there is a compiler for it.
if get_variable('wasm_probe_command', []).length() > 0
  programs += custom_target(
    input: wasm_probe_sources, output: 'motte-probe.wasm', command: wasm_probe_command,
    install: true, install_dir: libexec_dir, install_mode: 'rwxr-xr-x',
  )
endif

subdir('packaging')
alias_target('programs', programs, manual_page)

subdir('tests/unit')
if get_variable('can_fuzz', false)
  subdir('tests/fuzz')
endif
