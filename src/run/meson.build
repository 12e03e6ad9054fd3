core_sources += files(
  'advice.c', 'conclude.c', 'environment.c', 'plan.c', 'recover.c', 'session.c', 'supervise.c',
  # oversight
  'approvals.c', 'approver.c', 'control.c', 'desk.c', 'oversight.c', 'prompt.c', 'widen.c',
  'widen_network.c', 'widen_path.c',
  # the network
  'briefing.c', 'credentials.c', 'gateway.c', 'keystore.c', 'publish.c', 'source.c', 'trust.c',
)
