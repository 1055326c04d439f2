# The rover of section 7.5 of van Seijen, Whiteson and Kester: which ditch turns the move depends
# on the sand. The four kinds of sand lie in quadrants here; the paper's layout may differ.
constants: {ditches: 5, size: 15, middle: 8, relevant: [0, 1, 2, 3]}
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
  sand: 2 * (row >= middle) + (col >= middle)
  turn: "[ditch[k] for k in relevant][sand]"
  slip: uniform(range(4)) if bernoulli(0.1) else 0
  heading: (action + turn + slip) % 4
reward: -1
terminal: row == size - 1 and col == size - 1
abstractions:
  position: [row, col]
  with-ditch: {count: ditches, keep: [row, col, "ditch[i]"]}
  by-sand:
    - {when: row < middle and col < middle, keep: [row, col, "ditch[relevant[0]]"]}
    - {when: row < middle, keep: [row, col, "ditch[relevant[1]]"]}
    - {when: col < middle, keep: [row, col, "ditch[relevant[2]]"]}
    - {keep: [row, col, "ditch[relevant[3]]"]}
selection:
  candidates: [with-ditch]
  switch: [row, col]
  context: 2 * (row >= middle) + (col >= middle)
