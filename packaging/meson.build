configure_file(
  input: 'apparmor.in', output: 'motte',
  configuration: {'MOTTE': get_option('prefix') / get_option('bindir') / 'motte'},
  install_dir: data_dir / 'apparmor',
)
configure_file(
  input: 'motte-serve.service.in', output: 'motte-serve.service',
  configuration: {'MOTTE': get_option('prefix') / get_option('bindir') / 'motte'},
  install_dir: data_dir / 'systemd',
)

foreach shell, path : {
  'bash': 'bash-completion/completions/motte',
  'zsh': 'zsh/vendor-completions/_motte',
  'fish': 'fish/vendor_completions.d/motte.fish',
}
  install_data('completions' / shell, install_dir: get_option('datadir'), rename: path)
endforeach

documents = get_option('datadir') / 'doc/motte'
foreach file : ['README.md', 'SECURITY.md', 'CONTRIBUTING.md', 'LICENSE']
  install_data(meson.project_source_root() / file, install_dir: documents)
endforeach
foreach folder : ['docs', 'examples']
  install_subdir(meson.project_source_root() / folder, install_dir: documents)
endforeach

manual_page = custom_target(
  output: 'motte.1', command: [motte, '--manual-page'], capture: true,
  install: true, install_dir: get_option('mandir') / 'man1',
)
