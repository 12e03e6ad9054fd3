# Claude Code, with Anthropic's API, a subscription, your own gateway or Bedrock.
version: 1
sandbox:
  filesystem:
    installed: [claude]
    home: claude # settings and history, kept for this workspace alone
    etc:
      # Its own sandbox needs user namespaces, which a box refuses.
      claude-code/managed-settings.json: '{"sandbox": {"enabled": false}}'
      claude-code/CLAUDE.md: "{{briefing}}\n"
    dotfiles:
      .claude/*.md: # CLAUDE.md, and what it imports
      .claude/*.sh: # such as a status line
      .claude/agents:
      .claude/commands:
      .claude/hooks:
      .claude/output-styles:
      .claude/rules:
      .claude/skills:
      .claude/keybindings.json:
      .claude/settings.json: # less what fetches a credential, chooses a provider or downloads
        omit: ["*Helper", "*AuthRefresh", awsCredentialExport, "forceLogin*", enabledPlugins,
               extraKnownMarketplaces, "env.CLAUDE_CODE_USE_*", env.AWS_PROFILE]
      .claude.json:
        merge: [theme, editorMode, bypassPermissionsModeAccepted, mcpServers,
                "projects.{{workspace}}.mcpServers", "projects.{{workspace}}.disabledMcpServers"]
        servers: [mcpServers, "projects.*.mcpServers"]
        omit: ["mcpServers.*.headersHelper", "projects.*.mcpServers.*.headersHelper"]
        defaults: >-
          {"projects": {"{{workspace}}": {"hasTrustDialogAccepted": true},
          "{{directory}}": {"hasTrustDialogAccepted": true}}}
  env:
    set:
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1 # no updates, telemetry or error reports
  network:
    allow:
      - host: api.anthropic.com # the conversation continues after untrusted content
        paths: [/v1/messages, /v1/messages/count_tokens]
        writes: false
        owner: preset claude
      - {host: platform.claude.com, methods: [GET], paths: [/v1/oauth/hello], owner: preset claude}
      - {host: platform.claude.com, methods: [POST], paths: [/v1/oauth/token], owner: preset claude}
  credentials:
    logins:
      claude:
        token_url: ["https://platform.claude.com/v1/oauth/token",
                    "https://api.anthropic.com/v1/oauth/token"]
        hosts: [api.anthropic.com]
        keep: true
        files:
          .claude/.credentials.json: >- # a subscription
            {"{{unless client_id}}": "41077d10-94b8-4194-be48-d251e9eb21b4",
            "claudeAiOauth": {"accessToken": "{{access_token}}",
            "refreshToken": "{{refresh_token}}",
            "expiresAt": "{{expires_ms}}", "scopes": ["{{reply scope}}"],
            "refreshTokenExpiresAt": "{{none}}", "accountUuid": "{{reply account uuid}}",
            "organizationUuid": "{{reply organization uuid}}"}}
          .config/anthropic/credentials/default.json: >- # an account with the Console
            {"{{if client_id}}": "41077d10-94b8-4194-be48-d251e9eb21b4",
            "version": "1.0", "type": "oauth_token", "access_token": "{{access_token}}",
            "refresh_token": "{{refresh_token}}", "expires_at": "{{expires_s}}",
            "scope": "{{reply scope}}", "organization_uuid": "{{reply organization uuid}}",
            "organization_name": "{{reply organization name}}",
            "account_uuid": "{{reply account uuid}}",
            "account_email": "{{reply account email_address}}", "created_by": "claude-code"}
          .config/anthropic/configs/default.json: >-
            {"{{if client_id}}": "41077d10-94b8-4194-be48-d251e9eb21b4",
            "version": "1.0", "organization_id": "{{reply organization uuid}}",
            "created_by": "claude-code", "authentication": {"type": "user_oauth",
            "client_id": "41077d10-94b8-4194-be48-d251e9eb21b4"}}
          .claude.json: '{"hasCompletedOnboarding": true}'
      claude-key: # the Console's other login method creates an API key
        token_url: https://api.anthropic.com/api/oauth/claude_cli/create_api_key
        hosts: [api.anthropic.com]
        fields: [raw_key]
        header: X-Api-Key
        keep: true
        files:
          .claude.json: '{"primaryApiKey": "{{raw_key}}", "hasCompletedOnboarding": true}'
when:
  - if: [CLAUDE_CODE_USE_VERTEX, CLAUDE_CODE_USE_FOUNDRY, CLAUDE_CODE_USE_MANTLE,
         CLAUDE_CODE_USE_ANTHROPIC_AWS, CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD,
         CLAUDE_CODE_USE_GATEWAY, CLAUDE_CODE_API_BASE_URL, CLAUDE_CODE_CUSTOM_OAUTH_URL,
         ANTHROPIC_PROFILE, ANTHROPIC_UNIX_SOCKET]
    refuse: this preset does not follow it; for a gateway, set ANTHROPIC_BASE_URL
  - if: [ANTHROPIC_BASE_URL]
    unless: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN,
             CLAUDE_CODE_USE_BEDROCK]
    refuse: a kept login goes only to Anthropic; set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN

  - if: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN, CLAUDE_CODE_USE_BEDROCK]
    sandbox:
      filesystem:
        dotfiles:
          .claude.json: # there is no need to log in; it knows the placeholder by its last digits
            defaults: >-
              {"hasCompletedOnboarding": true,
              "customApiKeyResponses": {"approved": ["ca6b0f88f44d81a41311"], "rejected": []}}

  - unless: [ANTHROPIC_BASE_URL]
    sandbox:
      credentials:
        secrets:
          anthropic: {from: "env:ANTHROPIC_API_KEY", hosts: [api.anthropic.com], header: X-Api-Key,
                      optional: true}
          anthropic-token: {from: "env:ANTHROPIC_AUTH_TOKEN", hosts: [api.anthropic.com],
                            optional: true}
          claude-token: {from: "env:CLAUDE_CODE_OAUTH_TOKEN", hosts: [api.anthropic.com],
                         optional: true}
  - if: [ANTHROPIC_API_KEY] # all of the API
    unless: [ANTHROPIC_BASE_URL]
    sandbox: {network: {allow: [{host: api.anthropic.com, owner: preset claude}]}}
  - unless: [ANTHROPIC_API_KEY] # only what Claude Code needs
    sandbox:
      network:
        allow:
          - {host: api.anthropic.com, methods: [GET, HEAD], paths: ["/api/**", "/v1/models/**"],
             owner: preset claude}
          - {host: api.anthropic.com, paths: ["/v1/files/**", "/v1/messages/batches/**"],
             owner: preset claude}
          - {host: api.anthropic.com, methods: [POST], owner: preset claude,
             paths: [/v1/oauth/token, /api/oauth/claude_cli/create_api_key]}

  - if: [ANTHROPIC_BASE_URL]
    sandbox:
      env: {pass: [ANTHROPIC_BASE_URL]}
      network:
        allow:
          - {host: "${ANTHROPIC_BASE_URL.host}", paths: ["${ANTHROPIC_BASE_URL.path}/**"],
             private: true, owner: preset claude}
          - {host: "${ANTHROPIC_BASE_URL.host}", writes: false, owner: preset claude,
             paths: ["${ANTHROPIC_BASE_URL.path}/v1/messages",
                     "${ANTHROPIC_BASE_URL.path}/v1/messages/count_tokens"]}
      credentials:
        secrets:
          anthropic: {from: "env:ANTHROPIC_API_KEY", hosts: ["${ANTHROPIC_BASE_URL.host}"],
                      header: X-Api-Key, optional: true}
          anthropic-token: {from: "env:ANTHROPIC_AUTH_TOKEN", hosts: ["${ANTHROPIC_BASE_URL.host}"],
                            optional: true}
          claude-token: {from: "env:CLAUDE_CODE_OAUTH_TOKEN", hosts: ["${ANTHROPIC_BASE_URL.host}"],
                         optional: true}

  - if: [CLAUDE_CODE_USE_BEDROCK]
    unless: [ANTHROPIC_BEDROCK_BASE_URL]
    sandbox:
      network:
        allow:
          - {host: "bedrock-runtime.${AWS_REGION}.amazonaws.com", methods: [POST],
             paths: ["/model/**"], writes: false, private: true, owner: preset claude}
          - {host: "bedrock.${AWS_REGION}.amazonaws.com", methods: [GET],
             paths: ["/inference-profiles/**"], private: true, owner: preset claude}
      credentials:
        secrets:
          bedrock:
            from: env:AWS_BEARER_TOKEN_BEDROCK
            optional: true
            hosts: ["bedrock-runtime.${AWS_REGION}.amazonaws.com",
                    "bedrock.${AWS_REGION}.amazonaws.com"]
  - if: [CLAUDE_CODE_USE_BEDROCK]
    unless: [ANTHROPIC_BEDROCK_BASE_URL, AWS_BEARER_TOKEN_BEDROCK]
    sandbox:
      credentials:
        secrets:
          bedrock-key:
            aws: [bedrock]
            hosts: ["bedrock-runtime.${AWS_REGION}.amazonaws.com",
                    "bedrock.${AWS_REGION}.amazonaws.com"]
  - if: [ANTHROPIC_BEDROCK_BASE_URL]
    sandbox:
      env: {pass: [ANTHROPIC_BEDROCK_BASE_URL]}
      network:
        allow:
          - {host: "${ANTHROPIC_BEDROCK_BASE_URL.host}", writes: false, private: true,
             paths: ["${ANTHROPIC_BEDROCK_BASE_URL.path}/model/**"], owner: preset claude}
          - {host: "${ANTHROPIC_BEDROCK_BASE_URL.host}", methods: [GET], owner: preset claude,
             paths: ["${ANTHROPIC_BEDROCK_BASE_URL.path}/inference-profiles/**"]}
      credentials:
        secrets:
          bedrock: {from: "env:AWS_BEARER_TOKEN_BEDROCK", optional: true,
                    hosts: ["${ANTHROPIC_BEDROCK_BASE_URL.host}"]}
  - if: [ANTHROPIC_BEDROCK_BASE_URL]
    unless: [AWS_BEARER_TOKEN_BEDROCK, CLAUDE_CODE_SKIP_BEDROCK_AUTH]
    sandbox:
      credentials:
        secrets:
          bedrock-key: {aws: [bedrock], hosts: ["${ANTHROPIC_BEDROCK_BASE_URL.host}"],
                        optional: true}
  - if: [CLAUDE_CODE_USE_BEDROCK]
    sandbox: {env: {pass: [CLAUDE_CODE_USE_BEDROCK, CLAUDE_CODE_SKIP_BEDROCK_AUTH, AWS_REGION]}}
