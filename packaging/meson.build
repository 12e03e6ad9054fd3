configure_file(
  input: 'apparmor.in', output: 'motte',
  configuration: {'MOTTE': get_option('prefix') / get_option('bindir') / 'motte'},
  install_dir: data_dir / 'apparmor',
)
