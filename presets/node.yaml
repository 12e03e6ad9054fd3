# Node and its package managers. `motte init` adds your registry.
version: 1
sandbox:
  filesystem:
    # Granted by name, because the etc/npmrc in their prefix may hold a token.
    installed: [node, npm, npx, yarn, pnpm, bun, ~/.volta]
  env:
    set:
      npm_config_update_notifier: false
      # pnpm refuses a node_modules that names another store, and left alone it would choose one by
      # which folders share a mount. This is the box's own folder, at the path that yours has.
      pnpm_config_store_dir: ~/.local/share/pnpm/store
