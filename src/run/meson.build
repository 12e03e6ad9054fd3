core_sources += files(
  'advice.c', 'conclude.c', 'environment.c', 'plan.c', 'recover.c', 'session.c', 'supervise.c',
  # the network
  'briefing.c', 'credentials.c', 'gateway.c', 'keystore.c', 'publish.c', 'source.c', 'trust.c',
)
