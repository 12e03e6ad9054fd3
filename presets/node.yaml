# Node and its package managers. `motte init` adds your registry.
version: 1
sandbox:
  filesystem:
    # Granted by name, because the etc/npmrc in their prefix may hold a token.
    installed: [node, npm, npx, yarn, pnpm, bun, ~/.volta]
  env:
    set:
      npm_config_update_notifier: false
