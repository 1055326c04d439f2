"""Values and policies of MDPs. Every loop counts its work, and none reads the clock.

A policy is held in the form that its model allows. On an enumerated MDP that is a weight by pair
(`PairPolicy`) or a table by label; searches return one with its value. On the tensor of all states
it is a table of bytes (`TensorPolicy`), as floats would not fit. Where states cannot be listed, it
is a network (`SampledPolicy`).
"""
