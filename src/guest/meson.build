guest_sources = files('ask.c', 'command.c', 'lift.c', 'main.c', 'shim.c')
