"""Leave-one-out verdicts on the MDP domains of the international planning competitions."""

from __future__ import annotations

_OF_2011 = "CooperativeRecon CrossingTraffic Elevators GameOfLife Navigation SkillTeaching SysAdmin"
_OF_2014 = "AcademicAdvising Tamarisk Traffic TriangleTireworld Wildfire"
DOMAINS = [
    *(f"{name}_MDP_ippc2011" for name in _OF_2011.split()),
    *(f"{name}_MDP_ippc2014" for name in _OF_2014.split()),
]
