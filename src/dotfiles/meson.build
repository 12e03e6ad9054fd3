core_sources += files(
  'copy.c',
  'dotfiles.c',
  'redaction.c',
  'servers.c',
  'settings.c',
  'syntax.c',
  'template.c',
  'toml.c',
)
