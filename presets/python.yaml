# Python from pyenv or uv. `motte init` adds your package index.
version: 1
sandbox:
  filesystem:
    # Only part of uv's folder, because the rest may hold logins.
    installed: [~/.pyenv, ~/.local/share/uv/python, uv, uvx]
  env:
    pass: [PYENV_VERSION]
    set:
      PIP_DISABLE_PIP_VERSION_CHECK: 1
      UV_LINK_MODE: copy # the cache and the workspace are different mounts
