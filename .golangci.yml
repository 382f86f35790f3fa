version: "2"

run:
  build-tags: [servers, root, samples, bench, grpcnotrace]

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        contract:
          list-mode: strict
          files:
            - "${config-path}/plugins/*.go"
            - "${config-path}/plugins/durable/**"
            - "${config-path}/plugins/settings/**"
            - "!$test"
          allow: [$gostd]
        spool:
          list-mode: lax
          files: ["${config-path}/spool/**", "!$test"]
          allow: [stationgate/spool, stationgate/plugins/durable]
          deny:
            - { pkg: stationgate/, desc: the spool knows nothing of weather or brokers }
        formats:
          list-mode: lax
          files: ["${config-path}/plugins/bulletin/**", "${config-path}/plugins/decode/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/bulletin]
          deny:
            - { pkg: stationgate/, desc: formats see only the contract }
        inputs:
          list-mode: lax
          files: ["${config-path}/plugins/serial/**", "${config-path}/plugins/modbus/**", "${config-path}/plugins/probe/**", "${config-path}/plugins/files/**", "${config-path}/plugins/amqp/**", "${config-path}/plugins/kafka/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/bulletin, stationgate/plugins/line, stationgate/plugins/broker, stationgate/plugins/durable]
          deny:
            - { pkg: stationgate/, desc: "an input sees only the contract, formats, lines, brokers and durable folders" }
        plugins:
          list-mode: lax
          files: ["${config-path}/plugins/**", "!$test"]
          deny:
            - { pkg: stationgate/gateway, desc: plugins never import the daemon }
            - { pkg: stationgate/spool, desc: plugins never import the daemon }
            - { pkg: stationgate/sinks, desc: plugins never import the daemon }
        sinks:
          list-mode: lax
          files: ["${config-path}/sinks/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/broker, stationgate/plugins/durable, stationgate/plugins/meter, stationgate/sinks/internal]
          deny:
            - { pkg: stationgate/, desc: "a sink sees only the contract, brokers and durable folders" }
        on-the-contract:
          list-mode: lax
          files: ["${config-path}/plugins/broker/**", "${config-path}/plugins/line/**", "${config-path}/plugins/meter/**", "${config-path}/plugins/plugintest/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/meter]
          deny:
            - { pkg: stationgate/, desc: this package sees only the contract }
        plugin-host:
          list-mode: lax
          files: ["${config-path}/plugins/host/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/external/protocol, stationgate/plugins/bulletin]
          deny:
            - { pkg: stationgate/, desc: the two ends of a plugin share only the contract and the protocol }
        plugin-author:
          list-mode: lax
          files: ["${config-path}/plugins/external/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/external/protocol, stationgate/plugins/settings]
          deny:
            - { pkg: stationgate/, desc: the two ends of a plugin share only the contract and the protocol }
        core:
          list-mode: lax
          files:
            - "${config-path}/gateway/**"
            - "!${config-path}/gateway/cmd/**"
            - "!${config-path}/gateway/cli/**"
            - "!${config-path}/gateway/e2e/**"
            - "!${config-path}/gateway/centre/**"
            - "!${config-path}/gateway/period/**"
            - "!$test"
          allow: [stationgate/plugins/settings, stationgate/plugins/durable]
          deny:
            - { pkg: stationgate/plugins/, desc: "the core names no plugin or format" }
            - { pkg: stationgate/sinks, desc: "the core names no plugin or format" }
            - { pkg: stationgate/gateway/centre, desc: "only the command line uses the tools" }
            - { pkg: stationgate/gateway/simulator, desc: "only the command line uses the tools" }
        tools:
          list-mode: lax
          files:
            - "${config-path}/gateway/cli/**"
            - "${config-path}/gateway/centre/**"
            - "${config-path}/gateway/period/**"
            - "!$test"
          allow: [stationgate/plugins/bulletin, stationgate/plugins/broker, stationgate/plugins/durable, stationgate/plugins/host, stationgate/plugins/plugintest]
          deny:
            - { pkg: stationgate/plugins/, desc: "only main names a built-in plugin" }
            - { pkg: stationgate/sinks, desc: "only main names a built-in plugin" }
        parts:
          list-mode: lax
          files:
            - "${config-path}/gateway/*/**"
            - "!${config-path}/gateway/cmd/**"
            - "!${config-path}/gateway/cli/**"
            - "!${config-path}/gateway/daemon/**"
            - "!${config-path}/gateway/e2e/**"
            - "!$test"
          deny:
            - { pkg: stationgate/gateway$, desc: "a part is handed what it needs, and never sees what puts the parts together" }
            - { pkg: stationgate/gateway/admin, desc: "a part is handed what it needs, and never sees what puts the parts together" }
            - { pkg: stationgate/gateway/cli, desc: "a part is handed what it needs, and never sees what puts the parts together" }
            - { pkg: stationgate/gateway/daemon, desc: "a part is handed what it needs, and never sees what puts the parts together" }
        ingest:
          list-mode: lax
          files:
            - "${config-path}/gateway/ingest/**"
            - "!$test"
          deny:
            - { pkg: stationgate/gateway/delivery, desc: "ingest and delivery meet only in the spool" }
        delivery:
          list-mode: lax
          files:
            - "${config-path}/gateway/delivery/**"
            - "!$test"
          deny:
            - { pkg: stationgate/gateway/ingest, desc: "ingest and delivery meet only in the spool" }
            - { pkg: stationgate/gateway/stored, desc: "ingest and delivery meet only in the spool" }
        health:
          list-mode: lax
          files:
            - "${config-path}/gateway/health/**"
            - "!$test"
          deny:
            - { pkg: stationgate/gateway/ingest, desc: "the parts report to health, which does not know them" }
            - { pkg: stationgate/gateway/delivery, desc: "the parts report to health, which does not know them" }
            - { pkg: stationgate/gateway/stored, desc: "the parts report to health, which does not know them" }
        codecs:
          list-mode: lax
          files: ["${config-path}/gateway/envelope/**", "${config-path}/gateway/bundle/**", "!$test"]
          allow: [stationgate/gateway/config, stationgate/gateway/envelope, stationgate/gateway/stationlist]
          deny:
            - { pkg: stationgate/gateway/, desc: "envelopes and bundles are formats, and see no running part" }
        observers:
          list-mode: lax
          files: ["${config-path}/gateway/network/**", "${config-path}/gateway/values/**", "${config-path}/gateway/figures/**", "${config-path}/gateway/notify/**", "!$test"]
          deny:
            - { pkg: stationgate/gateway/ingest, desc: "this part observes bulletins, and neither stores nor sends them" }
            - { pkg: stationgate/gateway/delivery, desc: "this part observes bulletins, and neither stores nor sends them" }
            - { pkg: stationgate/gateway/stored, desc: "this part observes bulletins, and neither stores nor sends them" }
        leaves:
          list-mode: lax
          files:
            - "${config-path}/gateway/config/**"
            - "${config-path}/gateway/gaps/**"
            - "${config-path}/gateway/simulator/**"
            - "${config-path}/gateway/spreadsheet/**"
            - "${config-path}/gateway/stationlist/**"
            - "${config-path}/gateway/supervise/**"
            - "!$test"
          allow: [stationgate/plugins$, stationgate/gateway/stationlist, stationgate/plugins/settings]
          deny:
            - { pkg: stationgate/, desc: "this package sees only the contract" }
    forbidigo:
      forbid:
        - { pattern: '^[tbf]\.Skip(f|Now)?$', msg: a test that needs more than Go takes a build tag }
    govet:
      enable: [nilness, unusedwrite]
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
  exclusions:
    presets: [std-error-handling]
    rules:
      - { path: _test\.go, linters: [bodyclose] }

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
