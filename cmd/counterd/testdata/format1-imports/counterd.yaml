streams:
  reports: {time: day}
  logs: {time: day}
rollups:
  spend: {stream: reports, by: [name], every: total, counters: {n: {}, cost: {sum: cost}}}
  hits: {stream: logs, every: total, counters: {n: {}, bytes: {sum: bytes}}}
