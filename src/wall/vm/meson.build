core_sources += files('disk.c', 'vm.c')

vm_unit_sources = files('keyboard.c')

more_helpers += {'motte-vm': {
  'sources': [
    files('driver.c', 'keyboard.c', 'qemu.c', '../microvm/machine.c'),
    files('../../base/json.c', '../../confine/landlock.c'), base_sources,
  ],
  'dependencies': [dependency('jansson')],
}}
