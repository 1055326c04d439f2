# The first experiment of section 5.4 of van Seijen, Whiteson and Kester. Of n components, only
# x_0 says which arm pays.
constants: {n: 3}
actions: [a1, a2]
components:
  x: {count: n, values: range(8), start: uniform(range(8))}
reward: 1 if (x_0 < 4) == (action == a1) else -1
reward_noise: 2
terminal: true
abstractions:
  only-x: {count: n, keep: ["x[i]"]}
