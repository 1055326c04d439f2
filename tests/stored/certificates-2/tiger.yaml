# A tiger is behind one of two doors. Listening is right 85 times in 100.
actions: [listen, 0, 1]
discount: 0.95
components:
  side: {values: [0, 1], start: bernoulli(1/2), next: side if action == listen else bernoulli(1/2)}
  heard:
    values: [0, 1, silence]
    start: silence
    next: side ^ bernoulli(0.15) if action == listen else silence
reward: -1 if action == listen else -100 if action == side else 10
