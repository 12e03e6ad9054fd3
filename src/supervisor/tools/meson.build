core_sources += files(
  'advice.c',
  'calls.c',
  'channel.c',
  'plan.c',
  'runner.c',
  'ssh_agent.c',
)
