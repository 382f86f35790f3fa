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
          files: ["${config-path}/plugins/bulletin/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/bulletin]
          deny:
            - { pkg: stationgate/, desc: formats see only the contract }
        inputs:
          list-mode: lax
          files: ["${config-path}/plugins/serial/**", "${config-path}/plugins/files/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/bulletin]
          deny:
            - { pkg: stationgate/, desc: an input sees only the contract and the formats }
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
          allow: [stationgate/plugins$, stationgate/plugins/broker, stationgate/plugins/durable]
          deny:
            - { pkg: stationgate/, desc: "a sink sees only the contract, brokers and durable folders" }
        on-the-contract:
          list-mode: lax
          files: ["${config-path}/plugins/broker/**", "${config-path}/plugins/plugintest/**", "!$test"]
          allow: [stationgate/plugins$]
          deny:
            - { pkg: stationgate/, desc: this package sees only the contract }
        plugin-protocol:
          list-mode: lax
          files: ["${config-path}/plugins/external/**", "${config-path}/plugins/host/**", "!$test"]
          allow: [stationgate/plugins$, stationgate/plugins/external/protocol, stationgate/plugins/settings]
          deny:
            - { pkg: stationgate/, desc: the two ends of a plugin share only the contract and the protocol }
        core:
          list-mode: lax
          files:
            - "${config-path}/gateway/**"
            - "!${config-path}/gateway/cmd/**"
            - "!${config-path}/gateway/e2e/**"
            - "!${config-path}/gateway/centre/**"
            - "!$test"
          deny:
            - { pkg: stationgate/sinks, desc: only main names a concrete plugin }
            - { pkg: stationgate/plugins/serial, desc: only main names a concrete plugin }
            - { pkg: stationgate/plugins/files, desc: only main names a concrete plugin }
            - { pkg: stationgate/plugins/external, desc: only main names a concrete plugin }
            - { pkg: stationgate/plugins/host, desc: only main names a concrete plugin }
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
