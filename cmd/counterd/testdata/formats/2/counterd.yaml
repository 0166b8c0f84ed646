tables:
  caps: {families: [{name: daily, ttl: 1d}]}
streams:
  ads: {topics: ads, time: time, id: id}
  text: {fields: {word: {from: line, split: whitespace}}}
  visits: {}
rollups:
  geo:
    stream: ads
    by: country
    every: [hour, day, total]
    keep: {hour: 30d}
    counters: {events: {}, spend: {sum: cost}, least: {min: cost}, most: {max: cost}, reach: {unique: user}}
  all:
    stream: ads
    counters: {reach: {unique: user}}
  words:
    stream: text
    each: word
    by: word
    counters: {n: {}}
  pages:
    stream: visits
    by: [page, country, device]
    every: day
    counters: {n: {}, mobile: {where: {device: d1}}, spend: {sum: cost}, most: {max: cost}}
  tiers:
    stream: visits
    by: tier
    counters: {reach: {unique: user}}
