core_sources += files('run.c', 'state.c')
