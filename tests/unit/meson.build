# Built only for `make test`, under AddressSanitizer and UndefinedBehaviorSanitizer.
cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

can_fuzz = meson.get_compiler('c').get_id() == 'clang'
sanitize = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
sanitize_c = sanitize + ['-U_FORTIFY_SOURCE', '-O1']
if can_fuzz
  sanitize_c += '-fsanitize=fuzzer-no-link'
endif
test_libraries = [core_libraries, gateway_libraries]
sanitized_core = static_library(
  'sanitized', base_sources, shared_sources, gateway_sources,
  c_args: sanitize_c, include_directories: includes, dependencies: test_libraries,
  build_by_default: false,
)

# A helper's sources are not in the core, so its folder names those that its tests need.
foreach name : [
  'aws', 'build', 'checkpoint', 'client', 'events',
  'inspect', 'base', 'box', 'browser', 'confine', 'data', 'desktop', 'gateway', 'http', 'login', 'mux', 'mcp', 'net', 'policy',
  'image', 'narrow', 'mask', 'ranges', 'record', 'route', 'serve', 'spawn', 'vm', 'workspace',
]
  test(name, executable(
    'test_' + name, 'test_' + name + '.c', get_variable(name + '_unit_sources', []),
    c_args: sanitize_c, link_args: sanitize, link_with: sanitized_core,
    include_directories: includes, dependencies: test_libraries + cmocka,
    build_by_default: false,
  ))
endforeach

# The test has its own clock, so that it need not wait for anything to expire.
test('approvals', executable(
  'test_approvals', 'test_approvals.c',
  c_args: sanitize_c, link_args: sanitize + '-Wl,--wrap=clock_ns', link_with: sanitized_core,
  include_directories: includes, dependencies: test_libraries + cmocka, build_by_default: false,
))

# With no sanitizer, so that it also runs under qemu-user.
test('filters', executable(
  'filters', 'test_filters.c', syscall_tables, link_with: archives,
  include_directories: includes, dependencies: [cmocka, seccomp], build_by_default: false,
))
