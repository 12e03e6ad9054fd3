core_sources += files('berth.c', 'control.c', 'run.c', 'space.c', 'state.c')
