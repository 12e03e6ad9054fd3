core_sources += files(
  'capacity.c',
  'cgroup.c',
  'cgroupfs.c',
  'disk_reserve.c',
  'limit_set.c',
  'nested_tmpfs.c',
  'systemd.c',
  'usage.c',
  'watchdog.c',
)
