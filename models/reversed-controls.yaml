# The walk of section 4.2 of van Seijen, Whiteson and Kester. One step in ten, left and right are
# swapped. An agent that cannot see when is still in an MDP, but needs more steps.
constants: {goal: 5}
actions: [left, right]
components:
  position:
    values: range(goal + 1)
    start: 0
    next: clip(position + (1 if (action == right) != reversed else -1), 0, goal)
  reversed: {values: [0, 1], start: bernoulli(0.1), next: bernoulli(0.1)}
reward: -1
terminal: position == goal
abstractions:
  position: [position]
  everything: [position, reversed]
