# What the generated clients in this folder use. docs/clients.md says how to run them.
tables:
  # A row's key starts with its day. The ttl only frees the space of past days.
  caps: {families: [{name: daily, ttl: 2d}]}

streams:
  ads: {}

rollups:
  campaigns:
    stream: ads
    by: [campaign]
    every: [day]
    counters:
      shown: {}
      spend: {sum: cost}
