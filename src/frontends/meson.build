subdir('mcp')
subdir('serve')
subdir('browser')
subdir('desktop')
