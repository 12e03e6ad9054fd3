# OpenCode, with the API of Anthropic or OpenAI. For another provider, add --secret.
version: 1
sandbox:
  filesystem:
    installed: [opencode]
    home: opencode # settings and history, kept for this workspace alone
    dotfiles:
      .config/opencode/AGENTS.md:
        from: [.config/opencode/AGENTS.md, .claude/CLAUDE.md]
        append: "{{briefing}}"
      .config/opencode/agent*:
      .config/opencode/command*:
      .config/opencode/skill*:
      .config/opencode/themes:
      .claude/skills:
      .agents/skills:
      .config/opencode/tui.json:
      .config/opencode/opencode.json: {omit: [plugin, "provider.*.options"], servers: [mcp]}
      .config/opencode/opencode.jsonc: {omit: [plugin, "provider.*.options"], servers: [mcp]}
  env:
    set:
      OPENCODE_DISABLE_AUTOUPDATE: 1
      OPENCODE_DISABLE_LSP_DOWNLOAD: 1
      OPENCODE_DISABLE_MODELS_FETCH: 1 # it has a list of models built in
when:
  - unless: [ANTHROPIC_BASE_URL]
    sandbox:
      network:
        allow:
          - {host: api.anthropic.com, owner: preset opencode}
          - host: api.anthropic.com # the conversation continues after untrusted content
            paths: [/v1/messages, /v1/messages/count_tokens]
            writes: false
            owner: preset opencode
      credentials:
        secrets:
          anthropic: {from: "env:ANTHROPIC_API_KEY", hosts: [api.anthropic.com], header: X-Api-Key,
                      optional: true}
  - if: [ANTHROPIC_BASE_URL]
    sandbox:
      env: {pass: [ANTHROPIC_BASE_URL]}
      network:
        allow:
          - {host: "${ANTHROPIC_BASE_URL.host}", paths: ["${ANTHROPIC_BASE_URL.path}/**"],
             private: true, owner: preset opencode}
          - {host: "${ANTHROPIC_BASE_URL.host}", paths: ["${ANTHROPIC_BASE_URL.path}/messages"],
             writes: false, owner: preset opencode}
      credentials:
        secrets:
          anthropic: {from: "env:ANTHROPIC_API_KEY", hosts: ["${ANTHROPIC_BASE_URL.host}"],
                      header: X-Api-Key, optional: true}

  - unless: [OPENAI_BASE_URL]
    sandbox:
      network:
        allow:
          - {host: api.openai.com, owner: preset opencode}
          - {host: api.openai.com, paths: ["/v1/responses/**"], writes: false,
             owner: preset opencode}
      credentials:
        secrets:
          openai: {from: "env:OPENAI_API_KEY", hosts: [api.openai.com], optional: true}
  - if: [OPENAI_BASE_URL]
    sandbox:
      env: {pass: [OPENAI_BASE_URL]}
      network:
        allow:
          - {host: "${OPENAI_BASE_URL.host}", paths: ["${OPENAI_BASE_URL.path}/**"], private: true,
             owner: preset opencode}
          - {host: "${OPENAI_BASE_URL.host}", paths: ["${OPENAI_BASE_URL.path}/responses/**"],
             writes: false, owner: preset opencode}
      credentials:
        secrets:
          openai: {from: "env:OPENAI_API_KEY", hosts: ["${OPENAI_BASE_URL.host}"], optional: true}
