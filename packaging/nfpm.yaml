# packaging/build runs nfpm on this, in a folder that holds every src below.
name: stationgate
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: ${MAINTAINER}
description: |-
  gateway from a weather station to message brokers
  Stationgate reads bulletins from serial lines and folders, keeps them in a
  durable spool, and forwards them to RabbitMQ, Kafka, files or plugins
  through outages, crashes and power cuts.

contents:
  - { src: stationgate, dst: /usr/bin/stationgate, file_info: { mode: 0755 } }
  - { src: packaging/stationgate.service, dst: /lib/systemd/system/stationgate.service, packager: deb }
  - { src: packaging/stationgate.service, dst: /usr/lib/systemd/system/stationgate.service, packager: rpm }
  - { dst: /etc/stationgate, type: dir, file_info: { mode: 0750 } }
  - src: configs/stationgate.toml
    dst: /etc/stationgate/stationgate.toml
    type: config|noreplace
    file_info: { mode: 0640 }
  - { dst: /usr/lib/stationgate/plugins, type: dir, file_info: { mode: 0755 } }
  - { src: plugin.proto, dst: /usr/share/stationgate/plugin.proto }
  - { src: man/*.gz, dst: /usr/share/man/man1/ }
  - { src: completion.bash, dst: /usr/share/bash-completion/completions/stationgate }
  - { src: completion.fish, dst: /usr/share/fish/vendor_completions.d/stationgate.fish }
  - { src: completion.zsh, dst: /usr/share/zsh/vendor-completions/_stationgate, packager: deb }
  - { src: completion.zsh, dst: /usr/share/zsh/site-functions/_stationgate, packager: rpm }
  - { src: doc, dst: /usr/share/doc/stationgate, type: tree }
  - { src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/stationgate, packager: deb }

scripts:
  preinstall: packaging/scripts/preinstall
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove

overrides:
  deb:
    depends: [passwd]
    recommends: [ca-certificates]
