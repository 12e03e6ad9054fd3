cli_sources = files(
  'command.c',
  'main.c',
  # running
  'runs.c',
  # changes
  # the record
  'log.c',
  'verify.c',
  # policy
  'check.c',
  # upkeep
)
