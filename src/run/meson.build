core_sources += files(
  'advice.c',
  'conclude.c',
  'environment.c',
  'plan.c',
  'recover.c',
  'session.c',
  'supervise.c',
)
