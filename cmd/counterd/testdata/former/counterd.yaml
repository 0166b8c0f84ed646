streams:
  days: {time: day}
  zones: {time: {field: ts, layout: "%Y-%m-%d %H:%M %Z"}}
  users: {time: ts, fields: {visitor: {from: [userId, anonymousId]}}}
  orders: {time: ts, id: id}
rollups:
  west: {stream: days, every: day, zone: America/New_York, counters: {cost: {sum: cost}}}
  utc: {stream: days, every: day, counters: {cost: {sum: cost}}}
  zones: {stream: zones, every: day, counters: {n: {}}}
  users: {stream: users, counters: {n: {}, visitors: {unique: visitor}}}
  orders: {stream: orders, counters: {n: {}}}
