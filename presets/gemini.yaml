# Gemini CLI, with Google's API, a Google account or your own gateway.
version: 1
sandbox:
  filesystem:
    installed: [gemini]
    home: gemini # settings and history, kept for this workspace alone
    dotfiles:
      .gemini/GEMINI.md: {append: "{{briefing}}"}
      .gemini/agents:
      .gemini/commands:
      .gemini/policies:
      .gemini/skills:
      .agents/skills:
      .gemini/keybindings.json:
      .gemini/settings.json:
        omit: [tools.sandbox, telemetry, security.auth.enforcedType]
        servers: [mcpServers]
  env:
    set:
      GEMINI_CLI_TRUST_WORKSPACE: true
      GEMINI_SANDBOX: false # its own sandbox is a container, which a box cannot start
      GIT_CONFIG_GLOBAL: /etc/gitconfig # your name; it makes git skip the system's settings
      NO_BROWSER: true # a login prints its link
  network:
    allow:
      - {host: oauth2.googleapis.com, methods: [POST], paths: [/token, /tokeninfo], writes: false,
         owner: preset gemini}
      - {host: www.googleapis.com, methods: [GET], paths: [/oauth2/v2/userinfo],
         owner: preset gemini}
      - host: cloudcode-pa.googleapis.com # the conversation continues after untrusted content
        methods: [POST]
        paths: ["/*:generateContent", "/*:streamGenerateContent", "/*:countTokens",
                "/*:loadCodeAssist", "/*:retrieveUserQuota", "/*:listExperiments",
                "/*:fetchAdminControls"]
        writes: false
        owner: preset gemini
      - {host: cloudcode-pa.googleapis.com, methods: [POST], paths: ["/*:onboardUser"],
         owner: preset gemini}
      - {host: cloudcode-pa.googleapis.com, methods: [GET], owner: preset gemini,
         paths: ["/*/operations/**", "/*:getCodeAssistGlobalUserSetting"]}
  credentials:
    logins:
      gemini:
        token_url: https://oauth2.googleapis.com/token
        hosts: [cloudcode-pa.googleapis.com, www.googleapis.com]
        keep: true
        files:
          .gemini/oauth_creds.json: >-
            {"access_token": "{{access_token}}", "refresh_token": "{{refresh_token}}",
            "id_token": "{{id_token}}", "expiry_date": "{{expires_ms}}", "scope": "{{reply scope}}",
            "token_type": "Bearer"}
          .gemini/google_accounts.json: '{"active": "{{id_token email}}", "old": []}'
          .gemini/settings.json: '{"security": {"auth": {"selectedType": "oauth-personal"}}}'
when:
  - if: [GOOGLE_CLOUD_PROJECT] # a company account needs it
    sandbox: {env: {pass: [GOOGLE_CLOUD_PROJECT]}}

  - if: [GEMINI_API_KEY] # there is no need to log in
    sandbox:
      filesystem:
        dotfiles:
          .gemini/settings.json:
            defaults: '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
  - unless: [GEMINI_API_KEY, GOOGLE_GENAI_USE_VERTEXAI, GEMINI_CLI_USE_COMPUTE_ADC]
    sandbox:
      filesystem:
        dotfiles:
          .gemini/settings.json: # it could not save this choice in a copy of yours
            set: '{"security": {"auth": {"selectedType": "oauth-personal"}}}'

  - unless: [GOOGLE_GEMINI_BASE_URL]
    sandbox:
      network:
        allow:
          - {host: generativelanguage.googleapis.com, owner: preset gemini}
          - {host: generativelanguage.googleapis.com, paths: ["/*/models/*"], writes: false,
             owner: preset gemini}
      credentials:
        secrets:
          gemini: {from: "env:GEMINI_API_KEY", hosts: [generativelanguage.googleapis.com],
                   header: X-Goog-Api-Key, optional: true}

  - if: [GOOGLE_GEMINI_BASE_URL]
    sandbox:
      env:
        pass: [GOOGLE_GEMINI_BASE_URL]
        set: {GEMINI_CLI_AUTH_OVERRIDE: gemini-api-key} # with a login it ignores the URL
      network:
        allow:
          - {host: "${GOOGLE_GEMINI_BASE_URL.host}", paths: ["${GOOGLE_GEMINI_BASE_URL.path}/**"],
             private: true, owner: preset gemini}
          - {host: "${GOOGLE_GEMINI_BASE_URL.host}", writes: false, owner: preset gemini,
             paths: ["${GOOGLE_GEMINI_BASE_URL.path}/*/models/*"]}
      credentials:
        secrets:
          gemini: {from: "env:GEMINI_API_KEY", hosts: ["${GOOGLE_GEMINI_BASE_URL.host}"],
                   header: X-Goog-Api-Key, optional: true}

  - if: [GOOGLE_GENAI_USE_GCA]
    sandbox:
      env: {pass: [GOOGLE_GENAI_USE_GCA]}
      credentials:
        secrets:
          google: {from: "env:GOOGLE_CLOUD_ACCESS_TOKEN", hosts: [cloudcode-pa.googleapis.com],
                   optional: true}

  - if: [GOOGLE_GENAI_USE_VERTEXAI, GOOGLE_VERTEX_BASE_URL, CODE_ASSIST_ENDPOINT,
         GEMINI_CLI_USE_COMPUTE_ADC]
    refuse: this preset does not follow it; for a gateway, set GOOGLE_GEMINI_BASE_URL
