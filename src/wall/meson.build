core_sources += files('wall.c')
foreach wall : ['process', 'gvisor', 'microvm', 'vm', 'wasm']
  subdir(wall)
endforeach
