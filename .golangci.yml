version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert]
  settings:
    # Imports point one way: docs/architecture.md has the layers. The longest prefix decides.
    depguard:
      rules:
        base:
          files: ["!$test", "**/internal/{clock,cores,decimal,fault,hbytes,output,suggest,unique,version,wholefile}/*"]
          list-mode: lax
          deny: [{pkg: counterd/, desc: the base imports nothing of ours}]
        core:
          files: ["!$test", "**/{engine,counters,ingest,api}/**", "!**/ingesttest/*"]
          list-mode: lax
          allow:
            - counterd/engine/backup
            - counterd/base/clock
            - counterd/base/cores
            - counterd/base/decimal
            - counterd/base/fault
            - counterd/base/hbytes
            - counterd/api/increments
            - counterd/base/suggest
            - counterd/base/unique
            - counterd/base/version
          deny: [{pkg: counterd/internal/, desc: it is built on these packages}]
        engine:
          files: ["!$test", "**/engine/**"]
          list-mode: lax
          deny: [{pkg: counterd/counters}]
        engine-and-counters:
          files: ["!$test", "**/{engine,counters}/**"]
          list-mode: lax
          deny: [{pkg: counterd/ingest}]
        below-the-api:
          files: ["!$test", "**/{engine,counters,ingest}/**"]
          list-mode: lax
          deny: [{pkg: counterd/api}, {pkg: connectrpc.com/}, {pkg: net/http}]
        only-the-engine-knows-pebble:
          files: ["!$test", "**/{counters,ingest,api,internal,cmd}/**"]
          list-mode: lax
          deny: [{pkg: github.com/cockroachdb/pebble}]
        only-ingest-knows-kafka:
          files: ["!$test", "**/{engine,counters,api}/**"]
          list-mode: lax
          deny: [{pkg: github.com/segmentio/kafka-go}, {pkg: github.com/twmb/franz-go}]
        clients:
          files: ["!$test", "**/internal/{client,console,export,importer,shell}/**", "**/{examples,loadtest}/**"]
          list-mode: lax
          allow: [counterd/api/, counterd/ingest/files]
          deny:
            - {pkg: counterd/api, desc: a client calls the server}
            - {pkg: counterd/engine, desc: a client calls the server}
            - {pkg: counterd/ingest, desc: a client calls the server}
            - {pkg: counterd/internal/server, desc: a client calls the server}
    misspell:
      ignore-rules: [counterd]
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # The stored format has S2 blocks.
      - {path: ^engine/, linters: [staticcheck], text: "SA1019: s2\\."}
formatters:
  enable: [gofmt]
