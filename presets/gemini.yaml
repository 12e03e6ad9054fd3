# Gemini CLI, with Google's API or a Google account.
version: 1
sandbox:
  filesystem:
    installed: [gemini]
    home: gemini # settings, history and a login, kept for this workspace alone
  env:
    set:
      GEMINI_SANDBOX: false # its own sandbox is a container, which a box cannot start
      GIT_CONFIG_GLOBAL: /etc/gitconfig # your name; it makes git skip the system's settings
      NO_BROWSER: true # a login prints its link
  network:
    allow:
      - {host: generativelanguage.googleapis.com, owner: preset gemini}
      - host: generativelanguage.googleapis.com # the conversation goes on after untrusted content
        paths: ["/*/models/*"]
        writes: false
        owner: preset gemini
      # An account's login and its model. Its token is then in the box.
      - {host: oauth2.googleapis.com, owner: preset gemini}
      - {host: cloudcode-pa.googleapis.com, owner: preset gemini}
  credentials:
    secrets:
      gemini:
        from: env:GEMINI_API_KEY
        hosts: [generativelanguage.googleapis.com]
        header: X-Goog-Api-Key
        optional: true
