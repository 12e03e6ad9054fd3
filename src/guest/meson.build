guest_sources = files('command.c', 'lift.c', 'main.c')
