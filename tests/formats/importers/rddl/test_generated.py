"""Random domains, some of them ill-typed, against pyRDDLGym's simulator."""

import random
from collections import Counter

import pytest
from pyRDDLGym.core.debug.exception import RDDLTypeError

from absel_verify import InputError, load
from support.imported import step_of
from support.rddl_simulator import Pair, simulator_of

# A letter in braces is an expression of that type: bool, int, real or enumerated.
LEAVES = {
    "b": ["x", "act", "true", "on(@low)", "on(s)"],
    "i": ["n", "2", "-1", "x"],
    "r": ["0.5", "W(s)", "n", "-1.25"],
    "e": ["s", "@low", "@high"],
}
FORMS = {
    "b": [
        *(f"{{b}} {op} {{b}}" for op in ("^", "|", "=>", "<=>")),
        *(f"{{r}} {op} {{i}}" for op in ("<", "<=", ">", ">=", "==", "~=")),
        *("~{b}", "{e} == {e}", "{e} ~= {e}", "KronDelta({b})"),
        *("exists_{{?v : tier}} [on(?v) ^ {b}]", "forall_{{?v : tier}} [?v == {e} | on(?v)]"),
    ],
    "i": [
        *("{i} + {i}", "{i} - {b}", "{i} * {i}", "-{i}", "mod[{i}, 3]", "div[{i}, -2]"),
        *(f"{name}[{{r}}]" for name in ("floor", "ceil", "round", "sgn")),
        *("abs[{i}]", "min[{i}, {i}]", "pow[{i}, 2]", "sum_{{?v : tier}} [on(?v) * {i}]"),
    ],
    "r": [
        *("{r} + {i}", "{r} * {r}", "{i} / 4", "max[{r}, {r}]", "fmod[{r}, 1.5]", "{r} - {r}"),
        *(f"{name}_{{{{?v : tier}}}} [W(?v) * {{r}}]" for name in ("prod", "min", "max", "sum")),
    ],
    "e": ["argmax_{{?v : tier}} [W(?v) * {i}]", "argmin_{{?v : tier}} [on(?v)]"],
}
DOMAIN = """
domain d {{
  types {{ tier : {{@low, @mid, @high}}; }};
  pvariables {{
    W(tier) : {{non-fluent, real, default = 0.5}};
    x : {{state-fluent, bool, default = false}};
    on(tier) : {{state-fluent, bool, default = false}};
    n : {{state-fluent, int, default = 0}};
    s : {{state-fluent, tier, default = @mid}};
    act : {{action-fluent, bool, default = false}};
    glimpse : {{observ-fluent, tier}};
    count : {{observ-fluent, int}};
  }};
  cpfs {{
    x' = {b}; on'(?l) = (?l == s) ~= on(?l); n' = max[-2, min[2, {i}]]; s' = {e};
    glimpse = if (x' | act) then s' else @low; count = n' + on'(@high);
  }};
  reward = {r};
  termination {{ n == 2 ^ on(@mid); }};
  state-invariants {{ n >= -2; n <= 2; n > -2 | ~x; }};
}}
"""
INSTANCE = """
non-fluents nf { domain = d; non-fluents { W(@low) = -1.5; W(@high) = 2.0; }; }
instance i { domain = d; non-fluents = nf; max-nondef-actions = 1; horizon = 9; discount = 1.0; }
"""


class Expressions:
    """For `str.format_map`. Now and then it gives an expression of the wrong type."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __getitem__(self, kind):
        rng = self.rng
        kind = rng.choice("bire") if rng.random() < 0.02 else kind
        if not self.depth or rng.random() < 0.15:
            return f"({rng.choice(LEAVES[kind])})"
        form = rng.choice([*FORMS[kind], f"if ({{b}}) then {{{kind}}} else {{{kind}}}"])
        inner = Expressions(rng, self.depth - 1)
        return f"({form.replace('?v', f'?v{self.depth}').format_map(inner)})"


def simulator_refuses(text):
    try:
        simulator = simulator_of(text)
        simulator.reset()
        for k in range(12):
            simulator.step(simulator.prepare_actions_for_sim({"act": k % 3 == 0}))
    except RDDLTypeError:
        return True
    return False


def test_a_domain_runs_as_in_the_simulator_or_is_refused_for_its_types(tmp_path):
    (instance := tmp_path / "instance.rddl").write_text(INSTANCE)
    outcomes = Counter()
    for seed in range(80):
        text = DOMAIN.format_map(Expressions(random.Random(seed), depth=3))
        (domain := tmp_path / "domain.rddl").write_text(text)
        try:
            model = load(domain, instance=instance)
        except InputError as error:
            assert "type" in error.cause, text
            outcomes["both refuse" if simulator_refuses(text + INSTANCE) else "only we refuse"] += 1
            continue
        pair, step = Pair(domain, instance, model), step_of(model)
        for state, action in pair.situations(12):
            [(entered, reward, ended)] = step(state, action)
            assert pair.step(action) == (entered, pytest.approx(float(reward)), ended), text
        outcomes["agree"] += 1
    # The simulator checks only the branches that it takes.
    assert outcomes["agree"] > outcomes["both refuse"] > 3 * outcomes["only we refuse"]
    assert outcomes["both refuse"] > 10
