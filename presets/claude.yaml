# Claude Code, with Anthropic's API or a subscription.
version: 1
sandbox:
  filesystem:
    installed: [claude]
    home: claude # settings, history and a login, kept for this workspace alone
    etc:
      # Its own sandbox needs user namespaces, which a box refuses.
      claude-code/managed-settings.json: '{"sandbox": {"enabled": false}}'
  env:
    set:
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1 # no updates, telemetry or error reports
  network:
    allow:
      - {host: api.anthropic.com, owner: preset claude}
      - host: api.anthropic.com # the conversation goes on after untrusted content
        paths: [/v1/messages, /v1/messages/count_tokens]
        writes: false
        owner: preset claude
      # A subscription's login. Its token is then in the box.
      - {host: platform.claude.com, paths: ["/v1/oauth/**"], owner: preset claude}
  credentials:
    secrets:
      anthropic:
        from: env:ANTHROPIC_API_KEY
        hosts: [api.anthropic.com]
        header: X-Api-Key
        optional: true
