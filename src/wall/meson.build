core_sources += files('wall.c')
foreach wall : ['process', 'gvisor', 'microvm', 'wasm']
  subdir(wall)
endforeach
