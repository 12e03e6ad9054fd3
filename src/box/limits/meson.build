core_sources += files(
  'capacity.c',
  'cgroup.c',
  'cgroupfs.c',
  'disk_reserve.c',
  'limit_set.c',
  'nested_tmpfs.c',
  'server_cgroup.c',
  'shared_limit.c',
  'shared_pages.c',
  'systemd.c',
  'usage.c',
  'watchdog.c',
)
