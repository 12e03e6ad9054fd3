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
sanitized_core = static_library(
  'sanitized', core_sources, gateway_sources,
  c_args: sanitize_c, include_directories: includes, dependencies: libraries + gateway_libraries,
  build_by_default: false,
)

# A helper's sources are not in the core, so its folder names those that its tests need.
foreach name : [
  'assess', 'base', 'box', 'browser', 'data', 'desktop', 'gateway', 'login', 'mcp', 'net', 'policy',
  'narrow', 'mask', 'record', 'serve', 'vm', 'workspace',
]
  test(name, executable(
    'test_' + name, 'test_' + name + '.c', get_variable(name + '_unit_sources', []),
    c_args: sanitize_c, link_args: sanitize, link_with: sanitized_core,
    include_directories: includes, dependencies: libraries + gateway_libraries + cmocka,
    build_by_default: false,
  ))
endforeach

test('ferry', executable(
  'test_ferry', 'test_ferry.c', ferry_program_sources,
  c_args: sanitize_c, link_args: sanitize, include_directories: includes, dependencies: cmocka,
  build_by_default: false,
))

# With no sanitizer, so that it also runs under qemu-user.
test('filters', executable(
  'filters', 'test_filters.c', syscall_tables, filter_sources, base_sources,
  include_directories: includes, dependencies: [cmocka, seccomp], build_by_default: false,
))
