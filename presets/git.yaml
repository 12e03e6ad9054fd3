# git with GitHub or another forge, by a token or your ssh agent. Pushes wait for you.
version: 1
sandbox:
  tools:
    git:
      callers: [agent]
      args:
        # Other commands need no permissions, so they run in the agent's box, with its hooks.
        skip: [["-C|-c|--git-dir|--work-tree", "*"], ["--*"]]
        boxed:
          - [^fetch|pull|push|ls-remote]
          - [^remote, ^show|prune|update|set-head]
          - [^lfs, ^fetch|pull|push]
          - [^clone, "https://*|ssh://*|*@*:*"]
      sandbox:
        filesystem:
          # The agent writes .git/config, where dozens of keys name a program to run. No list of
          # them would stay complete, so nothing else can start here: no shell, no file of its own.
          execute: [/usr/lib/git-core/git, /usr/lib/git-core/git-remote-https,
                    /usr/libexec/git-core/git, /usr/libexec/git-core/git-remote-https, git-lfs]
        env:
          set: # These override the repository's config, so git skips programs it cannot start.
            # The one hook in that folder is motte's, and uploads LFS objects before a push.
            GIT_CONFIG_PARAMETERS: >-
              'core.hooksPath=/.motte/git/hooks' 'core.fsmonitor=false' 'credential.helper='
              'maintenance.auto=false' 'lfs.locksverify=false'
            GIT_SSH_COMMAND: ssh
            GIT_SSH_VARIANT: ssh
            GIT_ALLOW_PROTOCOL: https:ssh
            GIT_PAGER: cat
            GIT_EDITOR: ":"
        network:
          allow:
            - {host: github.com, methods: [GET], paths: ["/*/*/info/refs"], owner: preset git}
            - {host: github.com, paths: ["/*/*/git-upload-pack"], writes: false, owner: preset git}
            # LFS. These two paths only query. Content goes to another host, before the push.
            - {host: github.com, methods: [POST], writes: false, owner: preset git,
               paths: ["/*/*/info/lfs/objects/batch", "/*/*/info/lfs/locks/verify"]}
            - {host: github-cloud.githubusercontent.com, methods: [GET], paths: ["/alambic/**"],
               owner: preset git}
            - {host: lfs.github.com, methods: [POST], paths: ["/*/*/objects/*/verify"],
               writes: false, owner: preset git}
        credentials:
          secrets:
            github: {from: "env:GH_TOKEN", hosts: [github.com], optional: true}
    ssh:
      callers: [git]
      ssh_agent: true
      args:
        # Only the arguments that git itself passes, so the repository cannot add options.
        skip: [[-p, "*"], [-o, SendEnv=GIT_PROTOCOL]]
        allow: [["[!-]*", "git-upload-pack *|git-receive-pack *", $]]
        confirm: [["*receive-pack*"]]
      sandbox:
        filesystem:
          inputs: none
          execute: [ssh]
          installed: [~/.ssh/known_hosts, /etc/ssh/ssh_known_hosts]
          etc: {ssh/ssh_config: "BatchMode yes\nUpdateHostKeys no\n"}
        network:
          allow: [{host: github.com, port: 22, owner: preset git}]
when:
  # The agent also chooses what `origin` means, so the push is confirmed at the gateway.
  - unless: [MOTTE_GIT_PUSH_ONLY]
    sandbox:
      tools:
        git:
          sandbox:
            network:
              allow:
                - {host: github.com, paths: ["/*/*/git-receive-pack"], methods: [POST],
                   confirm: [POST], owner: preset git}
                - {host: github-cloud.s3.amazonaws.com, methods: [PUT], paths: ["/alambic/**"],
                   confirm: [PUT], owner: preset git}
  - if: [MOTTE_GIT_PUSH_ONLY]
    sandbox:
      tools:
        ssh: {args: {deny: [["*receive-pack*"]]}}
  - if: [MOTTE_GIT_PUSH]
    unless: [MOTTE_GIT_URL]
    refuse: >-
      MOTTE_GIT_PUSH would cover anyone's repositories; also set MOTTE_GIT_URL to yours, such as
      https://github.com/OWNER
  # A forge, or one group or repository on it. A repository's name may be with or without .git.
  - if: [MOTTE_GIT_URL]
    sandbox:
      tools:
        git:
          sandbox:
            network:
              allow:
                - host: "${MOTTE_GIT_URL.host}"
                  methods: [GET]
                  private: true
                  paths: ["${MOTTE_GIT_URL.path}/**/info/refs",
                          "${MOTTE_GIT_URL.path}/**/info/lfs/objects/**",
                          "${MOTTE_GIT_URL.other_path}/info/refs",
                          "${MOTTE_GIT_URL.other_path}/info/lfs/objects/**"]
                  owner: preset git
                - host: "${MOTTE_GIT_URL.host}"
                  methods: [POST]
                  paths: ["${MOTTE_GIT_URL.path}/**/git-upload-pack",
                          "${MOTTE_GIT_URL.path}/**/info/lfs/objects/batch",
                          "${MOTTE_GIT_URL.path}/**/info/lfs/locks/verify",
                          "${MOTTE_GIT_URL.path}/**/info/lfs/verify",
                          "${MOTTE_GIT_URL.other_path}/git-upload-pack",
                          "${MOTTE_GIT_URL.other_path}/info/lfs/objects/batch",
                          "${MOTTE_GIT_URL.other_path}/info/lfs/locks/verify",
                          "${MOTTE_GIT_URL.other_path}/info/lfs/verify"]
                  writes: false
                  owner: preset git
            credentials:
              secrets:
                forge: {from: "env:MOTTE_GIT_TOKEN", hosts: ["${MOTTE_GIT_URL.host}"],
                        optional: true}
        ssh:
          sandbox:
            network:
              allow: [{host: "${MOTTE_GIT_URL.name}", port: 22, private: true, owner: preset git}]
  - if: [MOTTE_GIT_URL]
    unless: [MOTTE_GIT_PUSH_ONLY]
    sandbox:
      tools:
        git:
          sandbox:
            network:
              allow:
                - {host: "${MOTTE_GIT_URL.host}", methods: [POST], confirm: [POST],
                   paths: ["${MOTTE_GIT_URL.path}/**/git-receive-pack",
                           "${MOTTE_GIT_URL.other_path}/git-receive-pack"], owner: preset git}
  - if: [MOTTE_GIT_URL]
    unless: [MOTTE_GIT_PUSH, MOTTE_GIT_PUSH_ONLY]
    sandbox:
      tools:
        git:
          sandbox:
            network:
              allow:
                - host: "${MOTTE_GIT_URL.host}"
                  methods: [PUT]
                  paths: &uploads ["${MOTTE_GIT_URL.path}/**/info/lfs/objects/**",
                                   "${MOTTE_GIT_URL.other_path}/info/lfs/objects/**"]
                  confirm: [PUT]
                  owner: preset git
  # The branches that need no approval. They need the URL, or a push could go to a stranger's
  # repository. An LFS upload comes before the push and names no branch, so it cannot wait then.
  - if: [MOTTE_GIT_PUSH]
    sandbox:
      tools:
        git:
          sandbox:
            network:
              allow:
                - {host: "${MOTTE_GIT_URL.host}", methods: [PUT], paths: *uploads,
                   owner: preset git}
                - {host: "${MOTTE_GIT_URL.host}",
                   paths: ["${MOTTE_GIT_URL.path}/**",
                           "${MOTTE_GIT_URL.other_path}/git-receive-pack"],
                   push: ["${MOTTE_GIT_PUSH}"], owner: preset git}
