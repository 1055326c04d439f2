# A shop orders up to two items a day. Two customers come, and buy more often in the high season,
# which lingers. The weekday changes nothing.
constants: {shelf: 4, rate: [0.3, 0.8]}
actions: range(3)
horizon: 12
components:
  stock: {values: range(shelf + 1), start: 0, next: "max(0, stock + action - demand)"}
  season: {values: [0, 1], start: bernoulli(1/2), next: season ^ bernoulli(0.1)}
  weekday: {values: range(7), start: 0, next: (weekday + 1) % 7}
locals:
  demand: bernoulli(rate[season]) + bernoulli(rate[season])
available: stock + action <= shelf
reward:
  - 3 * min(stock + action, demand)
  - -action - 0.1 * stock
abstractions:
  no-weekday: {drop: [weekday]}
  stock: [stock]
  season: [season]
