# n machines on a ring. One that is up is likelier to stay up while the one before it is up too.
# Action k reboots machine k, and action n waits.
constants: {n: 4}
actions: range(n + 1)
discount: 0.95
components:
  up:
    count: n
    values: [0, 1]
    start: 1
    next: 1 if action == i else bernoulli(0.45 + 0.5 * up[(i - 1) % n] if up[i] else 0.05)
reward:
  - sum(up[k] for k in range(n))
  - -0.75 * (action < n)
abstractions:
  all-but-one: {drop: ["up[n - 1]"]}
  everything: [up]
