core_sources += files('base.c', 'derived.c', 'finish.c', 'history.c', 'summary.c', 'thin.c')
