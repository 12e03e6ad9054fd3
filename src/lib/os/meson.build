lib_sources += files(
  'account.c',
  'channel.c',
  'confine.c',
  'filter.c',
  'freeze.c',
  'landlock.c',
  'loop.c',
  'mount_table.c',
  'poller.c',
  'process_memory.c',
  'process_tree.c',
  'program.c',
  'seccomp_listener.c',
  'secret_memory.c',
  'spawn.c',
  'stop_signals.c',
  'wipe_on_free.c',
)

# The seccomp filters are compiled during the build, so no run loads libseccomp.
syscall_tables = files('syscalls.c', 'syscalls_process.c')
compile_filters = executable(
  'compile-filters', 'compile_filters.c', syscall_tables,
  include_directories: includes, link_with: base, dependencies: seccomp,
)
lib_sources += custom_target(output: 'filter_programs.c', command: compile_filters, capture: true)
