version: "2"

linters:
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions:
        - os.Remove
        - os.RemoveAll
    depguard:
      rules:
        # Imports point one way: cmd, launch and daemon, doctor, lease, deploy, view, mirror, gate,
        # worker, signature, snapshot, store, config, bridge.
        go-git-only-in-workers:
          files: ["!**/internal/worker/**"]
          deny:
            - pkg: github.com/go-git
              desc: only worker processes may use go-git
        bridge:
          list-mode: lax
          files: ["**/bridge/**", "!$test"]
          deny: [{ pkg: gitsnap/, desc: the wire knows nothing of git }]
        config:
          list-mode: lax
          files: ["**/internal/bounded/**", "**/internal/config/**", "**/internal/process/**", "!$test"]
          deny: [{ pkg: gitsnap/, desc: this is the lowest layer }]
        store:
          list-mode: lax
          files: ["**/internal/signature/**", "**/internal/store/**", "!$test"]
          allow: [gitsnap/internal/config]
          deny: &upwards [{ pkg: gitsnap/, desc: imports point down the layers }]
        snapshot:
          list-mode: lax
          files: ["**/internal/snapshot/**", "!$test"]
          allow: [gitsnap/internal/bounded, gitsnap/internal/config, gitsnap/internal/store]
          deny: *upwards
        worker-and-view:
          list-mode: lax
          files: ["**/internal/worker/**", "**/internal/view/**", "!$test"]
          allow:
            - gitsnap/internal/bounded
            - gitsnap/internal/config
            - gitsnap/internal/process
            - gitsnap/internal/signature
            - gitsnap/internal/store
            - gitsnap/internal/snapshot
            - gitsnap/internal/worker/lfs
            - gitsnap/internal/worker/pack
          deny: *upwards
        view-is-pure:
          files: ["**/internal/view/**", "!$test"]
          deny:
            - { pkg: os, desc: view touches no disk }
            - { pkg: net, desc: view touches no network }
            - { pkg: time, desc: view reads no clock }
        mirror:
          list-mode: lax
          files: ["**/internal/mirror/**", "!$test"]
          allow:
            - gitsnap/internal/config
            - gitsnap/internal/gate
            - gitsnap/internal/signature
            - gitsnap/internal/snapshot
            - gitsnap/internal/store
            - gitsnap/internal/worker
          deny: *upwards
        gate:
          list-mode: lax
          files: ["**/internal/gate/**", "!$test"]
          allow: [gitsnap/internal/config, gitsnap/internal/snapshot, gitsnap/internal/store]
          deny: *upwards
        deploy:
          list-mode: lax
          files: ["**/internal/deploy/*.go", "!$test"]
          allow:
            - gitsnap/bridge
            - gitsnap/internal/config
            - gitsnap/internal/deploy
            - gitsnap/internal/mirror
            - gitsnap/internal/snapshot
            - gitsnap/internal/store
            - gitsnap/internal/view
          deny: *upwards
        history-and-pin:
          list-mode: lax
          files: ["**/internal/deploy/history/**", "**/internal/deploy/pin/**", "!$test"]
          allow: [gitsnap/internal/config, gitsnap/internal/deploy/history, gitsnap/internal/store]
          deny: *upwards
        lease:
          list-mode: lax
          files: ["**/internal/lease/**", "!$test"]
          allow: [gitsnap/bridge, gitsnap/internal/deploy/pin, gitsnap/internal/store]
          deny: *upwards
        http:
          list-mode: lax
          files: ["**/internal/listener/**", "**/internal/metrics/**", "**/internal/webhook/**", "!$test"]
          allow: [gitsnap/bridge, gitsnap/internal/config, gitsnap/internal/listener]
          deny: *upwards
        doctor:
          list-mode: lax
          files: ["**/internal/doctor/**", "!$test"]
          allow: [gitsnap/bridge, gitsnap/internal/config, gitsnap/internal/store, gitsnap/internal/view]
          deny: *upwards
        daemon:
          files: ["**/internal/daemon/**", "!$test"]
          deny:
            - { pkg: gitsnap/internal/launch, desc: imports point down the layers }
            - { pkg: gitsnap/internal/worker, desc: the daemon reaches workers through mirror }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [staticcheck, revive]
        text: "(ST1005|error-strings)" # errors for operators are whole sentences, with a fix

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [gitsnap/]
