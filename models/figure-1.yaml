# The network of Figure 1 in van Seijen, Whiteson and Kester, "Efficient Abstraction Selection in
# Reinforcement Learning". The paper gives the arcs; the probabilities are chosen here.
actions: [0, 1]
discount: 0.9
components:
  x1: {values: [0, 1], start: bernoulli(0.3), next: bernoulli(0.3)}
  x2: {values: [0, 1], start: 0, next: x2 ^ x1}
  x3: {values: [0, 1], start: 0, next: bernoulli(0.1 + 0.3 * x2 + 0.5 * x3)}
  x4: {values: [0, 1], start: bernoulli(0.6), next: bernoulli(0.6)}
reward: action == x4
abstractions:
  x4: [x4]
  without-x1: {drop: [x1]}
  without-x3: {drop: [x3]}
  without-x4: {drop: [x4]}
  x3-and-x4: [x3, x4]
