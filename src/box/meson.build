core_sources += files(
  'accounts.c',
  'beside.c',
  'beside_copy.c',
  'execute.c',
  'home_stubs.c',
  'identity.c',
  'keystore.c',
  'layer_copy.c',
  'listeners.c',
  'mount_plan.c',
  'paths.c',
  'scratch.c',
  'streams.c',
  'sudo_files.c',
  'system.c',
  'trust.c',
)

subdir('limits')
