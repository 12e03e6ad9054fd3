# Codex, with OpenAI's API, a subscription or your own gateway.
version: 1
sandbox:
  filesystem:
    installed: [codex]
    home: codex # settings and history, kept for this workspace alone
    etc:
      codex/config.toml: |
        # Its own sandbox needs user namespaces, which a box refuses.
        sandbox_mode = "danger-full-access"
        allow_login_shell = false # /etc/profile would reset PATH
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false # they come from hosts that are not allowed
        features.apps = false # they would act in your other accounts
        projects."{{directory}}".trust_level = "trusted"
    dotfiles:
      .codex/AGENTS.md:
        from: [.codex/AGENTS.override.md, .codex/AGENTS.md]
        append: "{{briefing}}"
      .codex/agents:
      .codex/prompts:
      .codex/skills/*: # it writes its own into that folder
      .agents/skills:
      .codex/config.toml: # less what chooses a provider or a sandbox, or undoes the settings above
        omit: ["model_provider*", "*_base_url", "sandbox_*", default_permissions, permissions,
               "profiles.*.model_provider", "profiles.*.sandbox_mode", "*_credentials_store",
               "forced_*", allow_login_shell, check_for_update_on_startup, analytics, otel, notify,
               features.plugins, features.apps, plugins, marketplaces, projects, log_dir,
               sqlite_home, "mcp_servers.*.*_helper"]
        servers: [mcp_servers]
  network:
    allow:
      - host: auth.openai.com
        methods: [POST]
        paths: [/oauth/token, /api/accounts/deviceauth/usercode, /api/accounts/deviceauth/token]
        owner: preset codex
      - host: chatgpt.com # the conversation continues after untrusted content
        paths: ["/backend-api/codex/responses/**"]
        writes: false
        owner: preset codex
      - host: chatgpt.com
        methods: [GET]
        paths: [/backend-api/codex/models, /backend-api/wham/accounts/check,
                /backend-api/wham/config/bundle, /backend-api/wham/usage,
                /backend-api/wham/settings/user, /backend-api/wham/security-setup,
                /backend-api/wham/rate-limit-reset-credits]
        owner: preset codex
  credentials:
    logins:
      codex:
        token_url: https://auth.openai.com/oauth/token
        hosts: [chatgpt.com]
        keep: true
        files:
          .codex/auth.json: >-
            {"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "last_refresh": "{{issued}}",
            "tokens": {"id_token": "{{id_token}}", "access_token": "{{access_token}}",
            "refresh_token": "{{refresh_token}}",
            "account_id": "{{id_token https://api.openai.com/auth chatgpt_account_id}}"}}
when:
  - if: [OPENAI_API_KEY] # there is no need to log in; a kept login still comes first
    unless: [OPENAI_BASE_URL]
    sandbox:
      filesystem:
        dotfiles:
          .codex/auth.json:
            from: none
            defaults: '{"OPENAI_API_KEY": "motte-placeholder-7d3194f79e645c42e4396dda"}'
  - unless: [OPENAI_BASE_URL]
    sandbox:
      network:
        allow:
          - {host: api.openai.com, owner: preset codex}
          - {host: api.openai.com, paths: ["/v1/responses/**"], writes: false, owner: preset codex}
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

  - if: [OPENAI_BASE_URL]
    sandbox:
      filesystem:
        etc: # Codex itself does not read the variable
          codex/managed_config.toml: |
            model_provider = "base-url"
            [model_providers.base-url]
            name = "OPENAI_BASE_URL"
            base_url = "${OPENAI_BASE_URL}"
            env_key = "OPENAI_API_KEY"
      env: {pass: [OPENAI_BASE_URL]}
      network:
        allow:
          - {host: "${OPENAI_BASE_URL.host}", paths: ["${OPENAI_BASE_URL.path}/**"], private: true,
             owner: preset codex}
          - {host: "${OPENAI_BASE_URL.host}", paths: ["${OPENAI_BASE_URL.path}/responses/**"],
             writes: false, owner: preset codex}
      credentials:
        secrets:
          openai: {from: "env:OPENAI_API_KEY", hosts: ["${OPENAI_BASE_URL.host}"], optional: true}
          openai-exec: {from: "env:OPENAI_API_KEY", env: CODEX_API_KEY,
                        hosts: ["${OPENAI_BASE_URL.host}"], optional: true}

  - if: [CODEX_OSS_BASE_URL, CODEX_AUTHAPI_BASE_URL, CODEX_REFRESH_TOKEN_URL_OVERRIDE,
         CODEX_EXEC_SERVER_URL]
    refuse: this preset does not follow it; for a gateway, set OPENAI_BASE_URL
