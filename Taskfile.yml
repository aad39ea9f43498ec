version: '3'

vars:
  LINTER: go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

tasks:
  test:
    desc: Install what is missing and run every test. Flags for go test follow --.
    cmds:
      - task: redis
      - task: dovecot
      - {task: program, vars: {NAME: curl, APT: curl}}
      - {task: program, vars: {NAME: ps, APT: procps}}
      # No caching: Go cannot see that the integration tests depend on the binaries that they build.
      - go test -count=1 -parallel=4 -timeout=15m {{.CLI_ARGS}} ./...

  lint:
    desc: Run go vet and golangci-lint, and check that the other platforms build.
    cmds:
      - go mod tidy -diff
      - go vet ./...
      - GOOS=darwin go build ./...
      - GOOS=windows go build ./common/mq ./common/mqtest
      - '{{.LINTER}} run'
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

  program:
    internal: true
    status:
      - command -v {{.NAME}}
    cmds:
      - task: install
        vars: {APT: '{{.APT}}', BREW: '{{.NAME}}'}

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
