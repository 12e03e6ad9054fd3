# Keeps what package managers download between the runs of a workspace.
version: 1
sandbox:
  filesystem:
    # The box's own, not yours. No folder that holds a package manager's settings, logins or programs.
    caches:
      - ~/.npm
      - ~/.local/share/pnpm/store
      - ~/.cache/pnpm
      - ~/.cache/yarn
      - ~/.bun/install/cache
      - ~/.cache/pip
      - ~/.cache/uv
      - ~/.cargo/registry
      - ~/go/pkg/mod
      - ~/.m2/repository
      - /var/cache/apt/archives
