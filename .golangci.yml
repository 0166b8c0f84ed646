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
        # Each top-level folder imports only those before it.
        base:
          files: ["!$test", "${config-path}/base/**"]
          list-mode: lax
          deny: [{pkg: counterd/engine}, {pkg: counterd/counters}, {pkg: counterd/ingest}, {pkg: counterd/api}, {pkg: counterd/internal}, {pkg: counterd/loadtest}]
        engine:
          files: ["!$test", "${config-path}/engine/**"]
          list-mode: lax
          deny: [{pkg: counterd/counters}, {pkg: counterd/ingest}, {pkg: counterd/api}, {pkg: counterd/internal}, {pkg: counterd/loadtest}]
        counters:
          files: ["!$test", "${config-path}/counters/**"]
          list-mode: lax
          deny: [{pkg: counterd/ingest}, {pkg: counterd/api}, {pkg: counterd/internal}, {pkg: counterd/loadtest}]
        ingest:
          files: ["!$test", "${config-path}/ingest/**"]
          list-mode: lax
          deny: [{pkg: counterd/api}, {pkg: counterd/internal}, {pkg: counterd/loadtest}]
        api:
          files: ["!$test", "${config-path}/api/**"]
          list-mode: lax
          deny: [{pkg: counterd/internal}, {pkg: counterd/loadtest}]
        internal:
          files: ["!$test", "${config-path}/internal/**"]
          list-mode: lax
          deny: [{pkg: counterd/loadtest}]
        # Within them, a package knows nothing of the jobs beside its own.
        no-store:
          files: ["!$test", "${config-path}/counters/{bucket,coverage,event,rowtable,rules,sum,weburl}/**"]
          list-mode: lax
          deny: [{pkg: counterd/engine}, {pkg: counterd/counters/owned}, {pkg: counterd/counters/dedupe}, {pkg: counterd/counters/rollup}, {pkg: counterd/counters/query}, {pkg: counterd/counters$}]
        rollup:
          files: ["!$test", "${config-path}/counters/rollup/**"]
          list-mode: lax
          deny: [{pkg: counterd/counters/event}, {pkg: counterd/counters/sum}, {pkg: counterd/counters/dedupe}, {pkg: counterd/counters/query}]
        dedupe:
          files: ["!$test", "${config-path}/counters/dedupe/**"]
          list-mode: lax
          deny: [{pkg: counterd/counters/rollup}, {pkg: counterd/counters/sum}, {pkg: counterd/counters/query}]
        query:
          files: ["!$test", "${config-path}/counters/query/**"]
          list-mode: lax
          deny: [{pkg: counterd/counters/sum}, {pkg: counterd/counters/dedupe}, {pkg: counterd/counters$}]
        no-http:
          files: ["!$test", "${config-path}/{base,engine,counters,ingest}/**"]
          list-mode: lax
          deny: [{pkg: connectrpc.com/}, {pkg: net/http}]
        no-pebble:
          files: ["!$test", "${config-path}/{base,counters,ingest,api,internal,cmd}/**"]
          list-mode: lax
          deny: [{pkg: github.com/cockroachdb/pebble}]
        no-kafka:
          files: ["!$test", "${config-path}/{base,engine,counters,api}/**"]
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
