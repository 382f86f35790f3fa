# How to package a plugin. In a folder that holds each src below, run:
#
#   VERSION=1.0.0 ARCH=amd64 MAINTAINER='Name <address>' nfpm package --packager deb   # or rpm
#
# A plugin is one program that only root can replace. It needs no user, unit or script, since the gateway starts it.
name: stationgate-mqtt
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: ${MAINTAINER}
description: |-
  MQTT sink for the Stationgate weather station gateway
  This plugin publishes each bulletin to an MQTT 5 broker at QoS 1,
  with its headers as user properties.
depends: [stationgate] # any version, since the protocol stays the same

contents:
  - { src: mqtt, dst: /usr/lib/stationgate/plugins/mqtt, file_info: { mode: 0755 } }
  # The rest is what Debian asks of any package.
  - { src: doc/copyright, dst: /usr/share/doc/stationgate-mqtt/copyright }
  - { src: doc/changelog.gz, dst: /usr/share/doc/stationgate-mqtt/changelog.gz }
  - { src: third-party-licences.gz, dst: /usr/share/doc/stationgate-mqtt/third-party-licences.gz }
  - { src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/stationgate-mqtt, packager: deb }
