"""The smallest known examples of why each hypothesis is there. docs/theory.md tells each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from absel_verify.analysis.off_policy import bias
from absel_verify.analysis.off_policy import noise_conditions as noise
from absel_verify.markov.complete.induced_mdp import markov_table
from absel_verify.model.expressions.numbers import ONE, ZERO, Probability, Value, fraction
from absel_verify.model.factored_mdp import Model
from absel_verify.paper.theory import confirming
from absel_verify.paper.theory import hypotheses as h
from absel_verify.paper.theory.case import Rows, TheoremCase
from absel_verify.paper.theory.confirming import Counterexample, Measure, predictions
from absel_verify.paper.theory.statements import AS_PRINTED, STATEMENTS, Condition
from absel_verify.strategies.rules import drawn_model

_Chances = dict[Value, Probability]

COIN = "bernoulli(1/2)"
_PRINTED = {statement.name: statement for statement in AS_PRINTED}


def _bits(
    rules: Mapping[str, object], start: Mapping[str, object] | None = None, **keys: object
) -> Model:
    """A model of bits, which start as fair coins unless `start` says otherwise."""
    components = {
        name: {"values": [0, 1], "start": (start or {}).get(name, COIN), "next": rule}
        for name, rule in rules.items()
    }
    return drawn_model({"components": components, **keys})


def _rows(names: str, choose: Callable[..., Value]) -> list[dict[str, Value]]:
    keys = names.split()
    views = [[(number >> k) & 1 for k in range(len(keys))] for number in range(2 ** len(keys))]
    return [{**dict(zip(keys, view, strict=True)), "action": choose(*view)} for view in views]


_PAYS, _PAID_NOTHING = {"reward": 1}, {"reward": 0}
_PAYS_FIRST_AND_LATER = predictions([{}, _PAYS], [{}, _PAID_NOTHING, _PAYS])
# Histories of one length refute a table that may change with time, too.
_PAYS_AFTER_EACH = predictions([{}, _PAYS, _PAYS], [{}, _PAID_NOTHING, _PAYS])
_PAD = {"g": COIN, "h": "g ^ action"}


def _theorem_1() -> Iterator[Counterexample]:
    printed = _PRINTED["theorem-1"]

    def example(
        name: str,
        lesson: str,
        case: TheoremCase,
        measure: Measure,
        premises: Condition = printed.unmet,
        numbers: str = "1 against 0",
    ) -> Counterexample:
        return Counterexample(name, lesson, case, premises, printed.conclusion, measure, numbers)

    still = {"h1": "h1", "h2": "h2"}
    yield example(
        "1a",
        "Two bits are each irrelevant on average, and their parity is the reward",
        TheoremCase(_bits(still, reward="h1 ^ h2")),
        _PAYS_AFTER_EACH,
        premises=confirming.irrelevant_on_average,
    )
    yield example(
        "1b",
        "A caution about one reading of irrelevant: neither twin can be changed alone",
        TheoremCase(_bits(still, {"h2": "h1"}, reward="h1")),
        _PAYS_AFTER_EACH,
        premises=confirming.irrelevant_where_reachable,
    )
    yield example(
        "1c",
        "Two values of a kept bit give an independent one away",
        TheoremCase(_bits({"g": COIN, "y": "y ^ next(g)"}, reward="g"), ["y"]),
        predictions(*([{"y": y}, {"reward": 0, "y": 0}, _PAYS] for y in (1, 0))),
    )
    yield example(
        "1d",
        "Two bits are independent only one at a time",
        TheoremCase(
            _bits({"g1": COIN, "g2": "next(g1) ^ action"}, actions=[0, 1], reward="g1 ^ g2")
        ),
        predictions(*([{}, {"action": a, "reward": 0}, {"action": 0, **_PAYS}] for a in (1, 0))),
    )
    yield example(
        "1e",
        "The reward gives away the parity of two independent bits",
        TheoremCase(
            _bits({"g1": COIN, "g2": COIN, "y": "g1 ^ g2"}, reward="next(g1) ^ next(g2)"), ["y"]
        ),
        predictions(*([{"y": 0}, {"reward": r, "y": 0}, {"y": 1}] for r in (1, 0))),
    )
    yield example(
        "1f",
        "An independent bit starts with another law",
        TheoremCase(_bits({"g": COIN}, {"g": 0}, reward="g")),
        _PAYS_FIRST_AND_LATER,
        numbers="0 against 1/2",
    )
    yield example(
        "1g",
        "That the episode goes on gives an independent bit away",
        TheoremCase(_bits({"g": COIN}, reward="g", terminal="g == 1")),
        _PAYS_FIRST_AND_LATER,
        numbers="1/2 against 0",
    )
    yield example(
        "1h",
        "Two bits never touch the reward, and count down to the end",
        TheoremCase(_bits({"h1": 1, "h2": "h1"}, {"h1": 0, "h2": 0}, terminal="h2 == 1")),
        predictions([{}, {"ended": True}], [{}, {}, {"ended": True}]),
        premises=confirming.irrelevant_but_for_the_end,
        numbers="0 against 1",
    )


def _sampled_reward(case: TheoremCase) -> list[Fraction]:
    gap = h.update_bias(case)
    return [gap.sampled_reward, gap.true_reward] if gap else []


def _trap(name: str, lesson: str, used: Callable[[TheoremCase, int], _Chances]) -> Counterexample:
    """On the paper's Table 1, updating x2 while x1 is in charge."""
    reward = "(action == a2) * (2 + 2 * x2 if x1 else 2 * x2 - 4)"
    model = _bits({"x1": "x1", "x2": "x2"}, actions=["a1", "a2"], reward=reward, terminal=True)

    def measure(case: TheoremCase) -> list[Fraction]:
        def weights(state: int) -> _Chances:
            return used(case, state) if case.ground.part(state, ["x2"]) == (1,) else {}

        table = markov_table(case.ground.observed(case.seen), case.ground.budget)
        gap = bias.one_step_bias(case.ground, case.seen, table, [case.agents[0].playing], [weights])
        return [gap.sampled_reward, gap.true_reward] if gap else []

    return Counterexample(
        name,
        lesson,
        TheoremCase(model, ["x2"], ["x1"], [_rows("x1", lambda x1: "a2" if x1 else "a1")]),
        lambda case: noise.violation(case.ground, case.seen, case.noise),
        lambda case: "biased" if measure(case) else None,
        measure,
        "-2 against 1",
    )


def _not_greedy(case: TheoremCase, state: int) -> _Chances:
    agent = case.agents[0]
    return {a: p for a, p in agent.playing(state).items() if a not in agent.greedy(state)}


def _when_it_promises_more(case: TheoremCase, state: int) -> _Chances:
    """x2 is picked, and plays its best arm, where that arm's value tops all of x1's."""

    def values(name: str) -> _Chances:
        observed = case.ground.observed(TheoremCase(case.model, [name]).seen)
        row = markov_table(observed, case.ground.budget)[observed.observation_id[state]]
        return {
            action: bias.mean_reward(observed, distribution) for action, distribution in row.items()
        }

    own = values("x2")
    best = max(own, key=own.__getitem__)
    return {best: ONE} if own[best] > max(values("x1").values()) else {}


def _theorem_3() -> Iterator[Counterexample]:
    pad = TheoremCase(
        _bits(_PAD, actions=[0, 1], reward="h"), behaviour=[_rows("g h", lambda g, h: 1 - g)]
    )
    for name, lesson, case, condition in (
        (
            "3a",
            "Acting on a one-time pad skews even the coin's steps",
            replace(pad, exploratory=True),
            2,
        ),
        (
            "3b",
            "After a switch, even its own steps are skewed",
            replace(pad, behaviour=[*pad.behaviour, [{"action": 0}]]),
            1,
        ),
    ):
        printed = _PRINTED[f"theorem-3-condition-{condition}"]
        yield Counterexample(
            name,
            lesson,
            case,
            printed.unmet,
            printed.conclusion,
            _sampled_reward,
            "9/10 against 1/2",
        )
    yield Counterexample(
        "1-converse",
        "The one-time pad is Markov, and no split has (A) and (B)",
        pad,
        _PRINTED["theorem-1"].conclusion,
        lambda case: noise.find_noise(case.ground, case.seen)[1],
        predictions(
            *([{}, *[{"action": 0, "reward": 0}] * n, {"action": 0, **_PAYS}] for n in (0, 1))
        ),
        "1/2 against 1/2",
    )
    yield _trap("3-not-greedy", "An action that is not greedy need not be the coin's", _not_greedy)
    yield _trap("3-just-in-time", "The choice of candidate sees the state", _when_it_promises_more)


def _switch_update() -> Iterator[Counterexample]:
    def example(
        name: str,
        lesson: str,
        rewards: str,
        numbers: str,
        greedy: Rows,
        behaviour: Sequence[Rows] = (),
    ) -> Counterexample:
        model = _bits({"x": "x"}, actions=[0, 1], reward=f"{rewards}[x][action]", terminal=True)
        printed = _PRINTED["switch-update"]

        def measure(case: TheoremCase) -> list[Fraction | None]:
            return [(found := h.switch_estimate(case)).estimate, found.true]

        case = TheoremCase(model, ["x"], behaviour=behaviour, greedy=greedy)
        return Counterexample(
            name, lesson, case, printed.unmet, printed.conclusion, measure, numbers
        )

    yield example(
        "switch-subset",
        "A subset's greedy steps are accepted more often in some states",
        "[[0, -4], [1, 2]]",
        "1/5 against 1",
        behaviour=[[{"action": 0}]],
        greedy=_rows("x", lambda x: x),
    )
    tied = [{"x": 0, "action": arm, "probability": "1/2"} for arm in (0, 1)]
    yield example(
        "switch-ties",
        "States with tied arms are accepted more often",
        "[[0, 0], [1, 0]]",
        "9/19 against 1/2",
        greedy=[*tied, {"x": 1, "action": 0, "probability": 1}],
    )


def _switch(to: str, **seen: Value) -> dict[str, Value]:
    return {"action": f"switch to {to}", **seen}


def _theorem_5() -> Iterator[Counterexample]:
    def example(
        name: str,
        lesson: str,
        rules: Mapping[str, str],
        keys: Mapping[str, Value],
        measure: Measure,
        numbers: str,
        unmet: str = "",
    ) -> Counterexample:
        printed, switch = _PRINTED["theorem-5"], keys["selection"].get("switch", [])

        def premises(case: TheoremCase) -> h.Fault:
            if unmet and not printed.hypotheses[unmet](case):
                return f"'{unmet}' was to fail"
            return printed.unmet(case, without=unmet)

        case = TheoremCase(_bits(rules, {"c": 0}, **keys), switch)
        return Counterexample(name, lesson, case, premises, printed.conclusion, measure, numbers)

    blind, stays = _switch("nothing"), {"selected": "using nothing"}
    yield example(
        "5a",
        "Not being reset gives the context away",
        {"g": COIN},
        {"reward": "g", "selection": {"candidates": [[]], "context": "g"}},
        predictions(*([{}, blind, {"reward": r, **stays}, _PAYS] for r in (1, 0))),
        "1 against 0",
    )
    by_c = {"switch": ["c"], "context": "c"}
    waits, pays = {"action": 0, "reward": 0}, {"action": 0, "reward": 1}
    yield example(
        "5b",
        "An action under one candidate sets the reward under the next",
        {"c": "1 - c", **_PAD},
        {
            "actions": [0, 1],
            "reward": "h",
            "selection": {"candidates": [["c", "g", "h"], ["c"]], **by_c},
        },
        predictions(
            *(
                [{}, first, waits, _switch("c"), pays]
                for first in (_switch("c"), _switch("c,g,h", g=0, h=0))
            )
        ),
        "1/2 against 0",
    )

    def remembered(to: str) -> Measure:
        later = [{}, _switch(to, k=0), {}, _switch(to), {}, _switch(to, k=1)]
        return predictions([{}, _switch(to, k=1)], later)

    yield example(
        "5c",
        "A bit is remembered across switches",
        {"c": "1 - c", "g": COIN, "k": "k"},
        {"reward": "g ^ k", "selection": {"candidates": [["c", "g", "k"]], **by_c}},
        remembered("c,g,k"),
        "1/2 against 0",
    )
    yield example(
        "5-condition-1",
        "A candidate that is not Markov",
        {"g": COIN, "h": "h ^ next(g)"},
        {"reward": "g", "selection": {"candidates": [["h"]]}},
        predictions([{}, _switch("h", h=0), _PAYS], [{}, _switch("h", h=0), {"h": 0}, _PAYS]),
        "1/2 against 0",
        unmet="Markov",
    )
    yield example(
        "5-condition-2",
        "A switch abstraction that is not Markov",
        {"c": "1 - c", "k": "k"},
        {"reward": "k", "selection": {"candidates": [["c", "k"]], **by_c}},
        remembered("c,k"),
        "1/2 against 0",
        unmet="Markov switch",
    )
    yield example(
        "5-condition-3",
        "A candidate that drops what the switch saw",
        {"g": COIN},
        {"reward": "g", "selection": {"candidates": [[]], "switch": ["g"]}},
        predictions(*([{"g": g}, blind, _PAYS] for g in (0, 1))),
        "0 against 1",
        unmet="nested",
    )


def _theorem_6() -> Iterator[Counterexample]:
    def bandit(**selection: object) -> TheoremCase:
        blind: dict[str, list[str]] = {"first": [], "second": []}
        return TheoremCase(
            _bits({"x": "x"}, reward="x", terminal=True, abstractions=blind, selection=selection)
        )

    # The printed theorem is true. Ours also asks that what is seen fixes the available switches.
    [ours] = (statement for statement in STATEMENTS if statement.name == "theorem-6")

    def second_available(case: TheoremCase) -> list[Fraction]:
        chances = (
            p for s, p in case.task.start.items() if "switch to second" in case.task.moves(s)
        )
        return [fraction(sum(chances, ZERO))]

    yield Counterexample(
        "6-offers",
        "Our own clause fails: the available switches give the context away",
        bandit(context="x", offers={0: ["first"]}),
        lambda case: ours.unmet(case, without="switches fixed"),
        ours.conclusion,
        second_available,
        "1/2",
    )
    yield Counterexample(
        "6-nesting",
        "The switch sees what the candidate drops, which breaks Theorems 2 and 4 as well",
        bandit(switch=["x"]),
        lambda case: ours.unmet(case, without="nested"),
        ours.conclusion,
        predictions(*([{"x": x}, _switch("first"), _PAYS] for x in (0, 1))),
        "0 against 1",
    )


def counterexamples() -> list[Counterexample]:
    return [*_theorem_1(), *_theorem_3(), *_switch_update(), *_theorem_5(), *_theorem_6()]
