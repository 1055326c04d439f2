# Table 3 (section 5.4) of van Seijen, Whiteson and Kester. With 8 states, x1 earns 0.75 a pull;
# all three components earn 1, with 512.
actions: [a1, a2]
components:
  x1: {values: range(8), start: uniform(range(8))}
  x2: {values: range(8), start: uniform(range(8))}
  x3: {values: range(8), start: uniform(range(8))}
locals:
  a1_pays: (x1 < 4) != (x2 < 4 and x3 >= 6)
reward: 1 if a1_pays == (action == a1) else -1
reward_noise: 2
terminal: true
abstractions:
  small: [x1]
  large: [x1, x2, x3]
