version: '3'

vars:
  LINTER: go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
  # No caching: Go cannot see that the integration tests depend on the binaries that they build.
  GO_TEST: go test -count=1 -parallel=4 -timeout=45m

tasks:
  test:
    desc: Install what is missing and run every test. Flags for go test follow --.
    cmds:
      - task: redis
      - task: dovecot
      - {task: program, vars: {NAME: curl, APT: curl}}
      - {task: program, vars: {NAME: ps, APT: procps}}
      - {task: program, vars: {NAME: git, APT: git}}
      - {task: program, vars: {NAME: chromium, APT: chromium}}
      - {task: program, vars: {NAME: supervisord, APT: supervisor, BREW: supervisor}}
      - {task: program, vars: {NAME: promtool, APT: prometheus, BREW: prometheus}}
      - task: systemd
      - '{{.GO_TEST}} {{.CLI_ARGS}} ./...'

  test:servers:
    desc: Run the tests on this machine's Redis, and on Redis 8 and Valkey 9 from conda-forge. It needs micromamba.
    cmds:
      - task: test
      - {task: test:conda, vars: {NAME: redis-server, VERSION: 8, TESTS: ./...}}
      - {task: test:conda, vars: {NAME: valkey-server, VERSION: 9, TESTS: ./...}}

  test:format:
    desc: Run the snapshot of the stored format on Valkey 9 from conda-forge. It needs micromamba.
    cmds:
      - {task: test:conda, vars: {NAME: valkey-server, VERSION: 9, TESTS: -run Format ./integration}}

  test:conda:
    internal: true
    preconditions:
      - {sh: command -v micromamba, msg: 'micromamba is missing: it installs {{.NAME}} from conda-forge'}
    vars:
      PREFIX: '{{.ROOT_DIR}}/.servers/{{.NAME}}'
    cmds:
      - test -x '{{.PREFIX}}/bin/{{.NAME}}' || micromamba create -q -y -p '{{.PREFIX}}' -c conda-forge '{{.NAME}}={{.VERSION}}'
      - "'{{.PREFIX}}/bin/{{.NAME}}' --version"
      - DUESTREAM_TEST_REDIS_SERVER='{{.PREFIX}}/bin/{{.NAME}}' {{.GO_TEST}} {{.CLI_ARGS}} {{.TESTS}}

  soak:
    desc: Run a million messages through at least 200 faults, and print the ledger. Flags follow --.
    deps: [redis]
    cmds:
      - go test -count=1 -timeout=0 -v -tags soak -run '^TestSoak$' ./integration {{.CLI_ARGS}}

  package:
    desc: Build archives of the four programs for Linux and macOS, with checksums, in dist/. Flags follow --.
    cmds:
      - go run -tags packager ./deploy/package {{.CLI_ARGS}}

  lint:
    desc: Run go vet and golangci-lint, and check that the other platforms build.
    cmds:
      - go mod tidy -diff
      - go vet ./...
      - GOOS=darwin go build ./...
      - GOOS=windows go build ./common/mq ./common/mqtest
      - '{{.LINTER}} run'
      - cd integration/collector && go vet ./... && {{.LINTER}} run
      - cd integration/bench && go vet ./... && {{.LINTER}} run

  bench:
    desc: Measure duestream beside asynq, BullMQ and raw streams. Flags follow --; try -- -help.
    deps: [redis]
    dir: integration/bench
    cmds:
      - go run . {{.CLI_ARGS}}

  redis:
    internal: true
    status:
      - test -n "$DUESTREAM_TEST_REDIS_SERVER" || command -v redis-server || command -v valkey-server
    cmds:
      - task: install
        vars: {APT: redis-server, BREW: redis}

  dovecot:
    internal: true
    status:
      - test -n "$DUESTREAM_TEST_DOVECOT" || command -v dovecot || test -x /usr/sbin/dovecot
    cmds:
      - task: install
        vars: {APT: dovecot-imapd, BREW: dovecot}

  systemd:
    internal: true
    platforms: [linux]
    cmds:
      - {task: program, vars: {NAME: systemd-analyze, APT: systemd}}

  program:
    internal: true
    status:
      - command -v {{.NAME}}
    cmds:
      - task: install
        vars: {APT: '{{.APT}}', BREW: '{{.BREW | default .NAME}}'}

  install:
    internal: true
    silent: true
    cmds:
      - |
        if command -v apt-get >/dev/null; then
          sudo=sudo; [ "$(id -u)" != 0 ] || sudo=
          echo "{{.APT}} is missing: installing it with ${sudo:+sudo }apt-get."
          $sudo apt-get update -qq
          $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends {{.APT}}
        elif command -v brew >/dev/null; then
          echo "{{.BREW}} is missing: installing it with brew."
          brew install {{.BREW}}
        else
          echo "{{.APT}} is missing, and there is no apt-get or brew to install it. Tests that need it will fail."
        fi
