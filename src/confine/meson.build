syscall_tables = files('syscalls.c', 'syscalls_process.c')
seccomp = dependency('libseccomp', version: '>= 2.5')
compile_filters = executable(
  'compile-filters', 'compile_filters.c', syscall_tables, base_sources,
  include_directories: includes,
  dependencies: seccomp,
)
filter_sources = [
  files('filter.c'),
  custom_target(output: 'filter_programs.c', command: compile_filters, capture: true),
]
core_sources += filter_sources + files('helper.c', 'landlock.c')
