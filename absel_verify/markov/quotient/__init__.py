"""States in blocks: the coarsest bisimulation, and clusters that are or are not one."""
