cli_sources = files(
  'command.c',
  'main.c',
  # running
  'runs.c',
  # changes
  # the record
  # policy
  'check.c',
  # upkeep
)
