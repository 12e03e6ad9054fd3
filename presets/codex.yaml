# Codex, with OpenAI's API or a subscription.
version: 1
sandbox:
  filesystem:
    installed: [codex]
    home: codex # settings, history and a login, kept for this workspace alone
    etc:
      codex/config.toml: |
        # Its own sandbox needs user namespaces, which a box refuses.
        sandbox_mode = "danger-full-access"
        allow_login_shell = false # /etc/profile would reset PATH
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false # they come from hosts that are not allowed
  network:
    allow:
      - {host: api.openai.com, owner: preset codex}
      - host: api.openai.com # the conversation goes on after untrusted content
        paths: ["/v1/responses/**"]
        writes: false
        owner: preset codex
      # A subscription's login and its model. Its token is then in the box.
      - {host: auth.openai.com, owner: preset codex}
      - {host: chatgpt.com, paths: ["/backend-api/codex/**"], owner: preset codex}
  credentials:
    secrets:
      openai:
        from: env:OPENAI_API_KEY
        hosts: [api.openai.com, chatgpt.com] # the second lists the models
        optional: true
      openai-exec: # `codex exec` looks for the key under another name
        from: env:OPENAI_API_KEY
        env: CODEX_API_KEY
        hosts: [api.openai.com, chatgpt.com]
        optional: true
