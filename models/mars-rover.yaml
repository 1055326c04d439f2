# The Mars rover of section 6.3 of van Seijen, Whiteson and Kester. It crosses a grid from corner
# to corner. Ditches are drawn afresh each step, and ditch_0 turns the move by quarter turns.
constants: {ditches: 5, size: 15}
actions: range(4)  # north, east, south, west
components:
  row:
    values: range(size)
    start: 0
    next: clip(row + [-1, 0, 1, 0][heading], 0, size - 1)
  col:
    values: range(size)
    start: 0
    next: clip(col + [0, 1, 0, -1][heading], 0, size - 1)
  ditch: {count: ditches, values: range(4), start: uniform(range(4)), next: uniform(range(4))}
locals:
  slip: uniform(range(4)) if bernoulli(0.1) else 0
  heading: (action + ditch_0 + slip) % 4
reward: -1
terminal: row == size - 1 and col == size - 1
abstractions:
  position: [row, col]
  with-ditch: {count: ditches, keep: [row, col, "ditch[i]"]}
