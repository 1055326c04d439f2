# Table 1 (section 5.2.3) of van Seijen, Whiteson and Kester: x1 is worth 1.5, and x2 only 0.5.
actions: [a1, a2]
components:
  x1: {values: [0, 1], start: bernoulli(1/2)}
  x2: {values: [0, 1], start: bernoulli(1/2)}
reward:
  given: [action, x1, x2]
  table:
    - [a1, _, _, 0]
    - [a2, 1, 1, 4]
    - [a2, 1, 0, 2]
    - [a2, 0, 1, -2]
    - [a2, 0, 0, -4]
terminal: true
abstractions:
  first: [x1]
  second: [x2]
