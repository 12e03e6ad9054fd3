# GitHub's gh, for issues, pull requests and runs. Changes wait for you.
version: 1
extends: [git]
sandbox:
  tools:
    git: {callers: [gh]}
    gh:
      args:
        skip: [[-R|--repo, "*"], ["--repo=*"]]
        allow:
          - [issue|pr|run|workflow|release|repo|label, list|ls|view|status|diff|checks|watch]
          - [pr|repo, checkout|clone]
          - [search|status|api|help|version|--help|--version]
          - [auth, status]
          - ["[a-z]*", -h|--help, $]
          - ["[a-z]*", "[a-z]*", -h|--help, $]
          # The gateway tells a change from a read, and asks about each change.
          - [issue|pr|run, create|edit|comment|close|reopen|ready|review|merge|rerun|cancel]
      sandbox:
        filesystem:
          execute: [gh] # no extension, editor, pager or browser
        env:
          set: {GH_PAGER: cat, GH_PROMPT_DISABLED: 1, GH_NO_UPDATE_NOTIFIER: 1}
        network:
          allow:
            - host: api.github.com
              methods: [GET]
              paths: [/, /user, /notifications, /rate_limit, "/repos/**", "/search/**",
                      "/repositories/*/**"] # where the next page is
              untrusted: true
              owner: preset gh
            # The logs of runs. The token does not go there.
            - {host: results-receiver.actions.githubusercontent.com, methods: [GET],
               untrusted: true, owner: preset gh}
            - {host: api.github.com, paths: [/graphql], graphql: [query, mutation], confirm: [POST],
               untrusted: true, owner: preset gh}
            - host: api.github.com
              methods: [POST, PATCH, PUT]
              paths: ["/repos/*/*/issues/**", "/repos/*/*/pulls/**", "/repos/*/*/actions/runs/**"]
              confirm: [POST, PATCH, PUT]
              untrusted: true
              owner: preset gh
            - {host: api.github.com, methods: [DELETE], paths: ["/repos/*/*/git/refs/heads/**"],
               confirm: [DELETE], untrusted: true, owner: preset gh} # pr merge --delete-branch
        credentials:
          secrets:
            github: {from: "env:GH_TOKEN", hosts: [api.github.com], optional: true}
