guest_sources = files(
  'ask.c', 'command.c', 'lfs.c', 'lift.c', 'main.c', 'shim.c',
  # errands
  'entry.c', 'errand.c', 'errand_watch.c', 'parcel.c',
)
