fuzzers = []
foreach name, more : {
  'console': console_unit_sources,
  'browser': browser_unit_sources + browser_page_sources,
  'boundaries': [gvisor_fuzz_sources, microvm_fuzz_sources, wasm_fuzz_sources],
  'api': serve_unit_sources, 'changes': [], 'data': data_unit_sources, 'dns': [], 'guest': [], 'hello': [],
  'http': [], 'login': [], 'policy': [], 'record': [], 'screen': [], 'settings': [], 'ssh_agent': [],
  'aws': [], 'programs': [], 'init': init_sources,
  'route': route_unit_sources, 'meaning': [], 'sudo': [], 'http2': [], 'image': [],
  'dockerfile': [], 'dotfiles': [], 'websocket': browser_unit_sources,
}
  fuzzers += executable(
    name, name + '.c', more,
    c_args: sanitize_c, link_args: sanitize + '-fsanitize=fuzzer', link_with: sanitized_core,
    include_directories: includes, dependencies: test_libraries,
    build_by_default: false,
  )
endforeach
alias_target('fuzzers', fuzzers)
