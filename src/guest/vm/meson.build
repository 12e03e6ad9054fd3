vm_unit_sources = files('keyboard.c')
helpers += {'motte-vm': {
  'sources': [vm_unit_sources, files('driver.c', 'vm.c')],
  'dependencies': [jansson],
}}
