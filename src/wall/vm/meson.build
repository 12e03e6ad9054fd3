core_sources += files('vm.c')
