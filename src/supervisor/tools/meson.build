core_sources += files(
  'advice.c',
  'calls.c',
  'channel.c',
  'runner.c',
  'ssh_agent.c',
)
