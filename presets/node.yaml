# Node and its package managers. `motte init` adds your registry.
version: 1
sandbox:
  filesystem:
    # By name, and not their whole prefix, whose etc/npmrc may hold a token.
    installed: [node, npm, npx, yarn, pnpm, bun, ~/.volta]
  env:
    set:
      npm_config_update_notifier: false
