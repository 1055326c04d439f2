"""The optimal values of public PRISM and JANI models, beside Storm's exact ones.

It needs `pip install stormpy`, whose example files these are.
"""

from __future__ import annotations

import time
from fractions import Fraction
from importlib.metadata import version
from importlib.resources import files

import stormpy

from absel_verify import check, load
from benchmarks.record import table, write_report

FOLDER = files("stormpy.examples") / "files"

# The file, the goal, the reward, whether to minimise, and the constants.
CASES = [
    ("mdp/coin2.nm", "finished", "steps", True, {"K": 2}),
    ("mdp/coin2-2.nm", "finished", "steps", False, {}),
    ("mdp/csma2-2.nm", "all_delivered", "time", True, {}),
    ("mdp/csma2_2.nm", "collision_max_backoff", None, False, {}),
    ("mdp/firewire3-0.5.nm", "elected", "time", True, {}),
    ("mdp/leader3.nm", "elected", None, True, {}),
    ("mdp/leader4.nm", "elected", "rounds", False, {}),
    ("mdp/two_dice.nm", "seven", None, True, {}),
    ("mdp/die_selection.nm", "one", None, False, {}),
    ("mdp/die_c1.nm", "done", "coin_flips", True, {}),
    ("mdp/maze_2.nm", "goal", "", True, {}),
    ("mdp/slipgrid.nm", "pickup", None, False, {}),
    ("pomdp/maze_2.prism", "goal", "", True, {}),
    ("pomdp/3x3grid.prism", "goal", "", True, {}),
    ("pomdp/maze-concise.prism", "x=2 & y=0", "steps", True, {}),
    ("dtmc/brp-16-2.pm", "target", None, False, {}),
    ("dtmc/crowds-5-5.pm", "observe0Greater1", None, False, {}),
    ("dtmc/leader-3-5.pm", "elected", "num_rounds", False, {}),
    ("dtmc/die.jani", "s=7 & d=6", None, False, {}),
]


def storms_value(
    file: str, goal: str, reward: str | None, minimise: bool, constants: dict
) -> Fraction:
    """Of a POMDP, the value for an agent that sees the state."""
    path = str(FOLDER / file)
    is_jani = file.endswith(".jani")
    program = stormpy.parse_jani_model(path)[0] if is_jani else stormpy.parse_prism_program(path)
    program = stormpy.instantiate_constants(program, constants)[0]
    what = "P" if reward is None else f'R{{"{reward}"}}' if reward else "R"
    target = f'"{goal}"' if goal.isidentifier() else goal
    asked = stormpy.parse_property(f"{what}{'min' if minimise else 'max'}=? [F {target}]", program)
    built = stormpy.build_model[stormpy.Rational](program, asked)
    result = stormpy.model_checking(built, asked, force_fully_observable=True)
    return Fraction(str(result[built.initial_states[0]]).split()[0])


def compared(
    file: str, goal: str, reward: str | None, minimise: bool, constants: dict
) -> list[object]:
    theirs = storms_value(file, goal, reward, minimise, constants) * (-1 if minimise else 1)
    wanted = {"goal": goal, "minimise": minimise} | ({} if reward is None else {"reward": reward})
    began = time.process_time()
    model = load(str(FOLDER / file), constants=constants | wanted)
    ours = check(model, "state").optimal_value
    seconds = time.process_time() - began
    agrees = ours is not None and abs(ours - theirs) <= 1e-6 * abs(theirs)
    paid = "chance" if reward is None else f"reward {reward}".strip()
    question = f"{'least' if minimise else 'most'} {paid}, `{goal}`"
    values = ("–" if value is None else f"{float(value):.9g}" for value in (ours, theirs))
    return [
        file,
        question,
        model.summary.states,
        *values,
        "yes" if agrees else "NO",
        f"{seconds:.1f}",
    ]


def main() -> None:
    rows = [compared(*case) for case in CASES]
    write_report(
        "prism",
        "PRISM and JANI models beside Storm",
        f"{sum('yes' in row for row in rows)} of {len(rows)} optima agree within a relative "
        f"1e-6 with the exact ones of stormpy {version('stormpy')}, whose example files these are. "
        "A least cost is shown as a negative value. The time is that of `load` and `check`.",
        table(["File", "Question", "States", "Ours", "Storm's", "Agree", "CPU seconds"], rows),
    )


if __name__ == "__main__":
    main()
