# OpenCode, with the API of Anthropic or OpenAI. For another provider, add --secret.
version: 1
sandbox:
  filesystem:
    installed: [opencode]
    home: opencode # settings and history, kept for this workspace alone
  env:
    set:
      OPENCODE_DISABLE_AUTOUPDATE: 1
      OPENCODE_DISABLE_LSP_DOWNLOAD: 1
      OPENCODE_DISABLE_MODELS_FETCH: 1 # it has a list of models built in
  network:
    allow:
      - {host: api.anthropic.com, owner: preset opencode}
      - host: api.anthropic.com # the conversation goes on after untrusted content
        paths: [/v1/messages, /v1/messages/count_tokens]
        writes: false
        owner: preset opencode
      - {host: api.openai.com, owner: preset opencode}
      - host: api.openai.com # the conversation goes on after untrusted content
        paths: ["/v1/responses/**"]
        writes: false
        owner: preset opencode
  credentials:
    secrets:
      anthropic:
        from: env:ANTHROPIC_API_KEY
        hosts: [api.anthropic.com]
        header: X-Api-Key
        optional: true
      openai:
        from: env:OPENAI_API_KEY
        hosts: [api.openai.com]
        optional: true
