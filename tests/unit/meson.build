# Built only for `make test`, under AddressSanitizer and UndefinedBehaviorSanitizer.
cmocka = dependency('cmocka', required: false)
if not cmocka.found()
  subdir_done()
endif

sanitize = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
sanitize_c = sanitize + ['-U_FORTIFY_SOURCE', '-O1']
sanitized_core = static_library(
  'sanitized', core_sources, gateway_sources,
  c_args: sanitize_c, include_directories: includes, dependencies: libraries + gateway_libraries,
  build_by_default: false,
)

foreach name : ['assess', 'base', 'box', 'gateway', 'net', 'policy', 'record', 'workspace']
  test(name, executable(
    'test_' + name, 'test_' + name + '.c',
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
