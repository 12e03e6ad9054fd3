core_sources += files('berth.c', 'control.c', 'run.c', 'state.c')
