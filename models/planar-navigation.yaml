# The example of the poster by Ortner, Pirotta, Lazaric, Fruit and Maillard, which names the four
# representations and leaves the dynamics open. A robot has to stop on its dock. It keeps its
# velocity until it brakes or hits a wall, and one command in ten is lost.
constants: {size: 5, dock: 2}
actions: [left, right, faster, slower]
discount: 0.95
components:
  x: {values: range(size), start: uniform(range(size)), next: "clip(to_x, 0, size - 1)"}
  y: {values: range(size), start: uniform(range(size)), next: "clip(to_y, 0, size - 1)"}
  orientation:  # north, east, south, west
    values: range(4)
    start: uniform(range(4))
    next: (orientation + obeys * ((action == right) - (action == left))) % 4
  velocity:  # the cells that it has just moved
    values: range(3)
    start: 0
    next: abs(next(x) - x) + abs(next(y) - y)
locals:
  obeys: bernoulli(0.9)
  speed: clip(velocity + obeys * ((action == faster) - (action == slower)), 0, 2)
  to_x: x + speed * [0, 1, 0, -1][next(orientation)]
  to_y: y + speed * [1, 0, -1, 0][next(orientation)]
reward: -1 - 4 * (next(velocity) < speed)  # a step costs 1, and a crash 4 more
terminal: x == dock and y == dock and velocity == 0
abstractions:
  pose-and-velocity: [x, y, orientation, velocity]
  pose-and-previous-position: [x, y, prev(x), prev(y), orientation]
  position: [x, y]
  last-3-positions: [x, y, prev(x), prev(y), "prev(x, 2)", "prev(y, 2)"]
selection:  # for the paper's selection task, whose candidates cannot have memory
  candidates: [pose-and-velocity, position]
