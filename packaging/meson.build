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
