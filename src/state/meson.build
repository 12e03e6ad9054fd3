login_file_source = files('login.c')
core_sources += login_file_source + files('berth.c', 'control.c', 'run.c', 'space.c', 'state.c')
