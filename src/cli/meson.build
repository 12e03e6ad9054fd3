cli_sources = files(
  'command.c',
  'main.c',
  # running
  'offer.c',
  'result.c',
  'run.c',
  'runs.c',
  # changes
  # the record
  'log.c',
  'verify.c',
  # policy
  'check.c',
  # upkeep
  'doctor.c',
)
