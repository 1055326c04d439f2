"""Cases for the theorems: built to meet the hypotheses, and now and then broken in one place."""

from __future__ import annotations

from collections.abc import Callable

from hypothesis import strategies as st

from absel_verify.paper.theory.case import TheoremCase
from absel_verify.strategies import bandits, models, policies
from absel_verify.strategies.attachments import some_candidates, when
from absel_verify.strategies.factored import Shape, describe_bandit, describe_model, some_offers
from absel_verify.strategies.rules import Picker, Pool, drawn_model

Cases = st.SearchStrategy[TheoremCase]

# How many components are kept, noise and neither.
_SHAPES = (
    *((0, 1, 0), (0, 0, 1), (0, 1, 1), (1, 1, 0), (1, 0, 1)),
    *((1, 1, 1), (1, 1, 1), (0, 2, 0), (0, 0, 2), (1, 2, 0), (2, 1, 0), (0, 1, 2)),
)
_SMALL = Shape(min_components=2, max_values=2)
_BREAKS = (*[None] * 6, "outputs", "step", "start", "step", "leak", "offers")


class _Parities(Picker):
    """Fair coins and sums modulo 2, which hide one another as a one-time pad does."""

    def noise(self, size: int) -> str:
        return "bernoulli(1/2)"

    def start(self, size: int, pool: Pool) -> str:
        return self.noise(size)

    def rule(self, size: int, pool: Pool, *, draws: bool = True) -> int | str:
        return " ^ ".join(self.some(list(pool))) or 0


class _Split:
    """A model whose components have roles: s is kept, g is noise, and h is neither."""

    def __init__(self, draw: st.DrawFn, *, actions: int | None = None, offers: bool = True) -> None:
        self.pick = pick = Picker(draw)
        if padded := pick.rarely(4):
            pick = _Parities(draw)
        shape = pick.one([(0, 1, 1), (0, 1, 1), (1, 1, 1)] if padded else _SHAPES)
        self.kept, self.noise, self.rest = (
            [f"{letter}{k}" for k in range(count)]
            for letter, count in zip("sgh", shape, strict=True)
        )
        self.names = [*self.kept, *self.noise, *self.rest]
        self.broken = "outputs" if padded else pick.one(_BREAKS)
        actions = actions or pick.one([1, 2])
        self.acting = ["action"] * (actions > 1)
        self.components: dict[str, object] = {}
        inputs = [*self.kept, *self.noise, *self.acting, *self.rest * (self.broken == "outputs")]
        for k, name in enumerate(self.kept):
            self._add(name, pick.start(2, _bits(self.kept[:k])), pick.rule(2, _bits(inputs)))
        for k, name in enumerate(self.noise):
            self._add_noise(pick, name, [*self.kept, *self.noise[:k]], inputs)
        for name in self.rest:
            anything = [*self.names, *self.acting, *_entered(self.noise)]
            start = pick.start(2, _bits(list(self.components)))
            self._add(name, start, pick.rule(2, _bits(anything)))
        leaks = self.noise * (self.broken == "leak")
        watched = [*self.kept, *leaks]
        offering = self.names if self.broken == "offers" else self.kept
        self.description = {
            "actions": list(range(actions)) if self.acting else None,
            "components": self.components,
            "reward": pick.rule(2, _bits([*inputs, *_entered(leaks or self.kept[:1])])),
            "terminal": f"{pick.one(watched)} == 1" if watched and pick.rarely(4) else None,
            "available": some_offers(pick, offering, actions if offers else 1),
        }

    def _add(self, name: str, start: object, moving: object) -> None:
        self.components[name] = {"values": [0, 1], "start": start, "next": moving}

    def _add_noise(self, pick: Picker, name: str, parents: list[str], inputs: list[str]) -> None:
        """It may depend on what is drawn before it, in the same way at every step."""
        distribution = pick.noise(2)
        if parents and pick.rarely(3):
            distribution = pick.one(["bernoulli(1/4 + {} / 2)", "{} ^ bernoulli(1/3)"])
        parent = pick.one(parents) if "{}" in distribution else ""
        start = pick.start(2, {}) if self.broken == "start" else distribution.format(parent)
        tied = self.broken == "step"
        self._add(
            name,
            start,
            pick.rule(2, _bits(inputs)) if tied else distribution.format(f"next({parent})"),
        )


def _bits(names: list[str]) -> Pool:
    return dict.fromkeys(names, 2)


def _entered(names: list[str]) -> list[str]:
    return [f"next({name})" for name in names]


def _strategy(build: Callable[[st.DrawFn], TheoremCase]) -> Cases:
    return st.composite(build)()


@_strategy
def splits(draw: st.DrawFn) -> TheoremCase:
    split = _Split(draw)
    return TheoremCase(drawn_model(split.description), split.kept, split.noise)


@_strategy
def subsets(draw: st.DrawFn) -> TheoremCase:
    model = draw(models(min_components=2, max_values=2))
    return TheoremCase(model, Picker(draw).some(list(model.components)))


def updates(*, exploratory: bool, switching: bool) -> Cases:
    """The agent acts on any components; with `switching`, maybe on others for the first steps."""

    @_strategy
    def drawn(draw: st.DrawFn) -> TheoremCase:
        split = _Split(draw, actions=2, offers=exploratory)
        pick, model = split.pick, drawn_model(split.description)

        def view() -> list[str]:
            return split.names if pick.rarely(2) else pick.some(split.names)

        views = [view() for _ in range(pick.one([0, 1, 1, 2]) * switching)]
        views.append(view() if exploratory or pick.rarely(4) else pick.some(split.kept))
        behaviour = [draw(policies(model, view)) for view in views]
        return TheoremCase(model, split.kept, split.noise, behaviour, exploratory=exploratory)

    return drawn


@_strategy
def switch_updates(draw: st.DrawFn) -> TheoremCase:
    pick, model = Picker(draw), draw(bandits(max_values=2, offers=True))
    kept = pick.some(list(model.components))
    greedy = draw(policies(model, kept))
    if not pick.rarely(2):
        return TheoremCase(model, kept, greedy=greedy)
    other = draw(policies(model, pick.some(kept if pick.rarely(2) else list(model.components))))
    return TheoremCase(model, kept, (), [other], greedy, exploratory=not pick.rarely(4))


def selection_tasks(*, bandit_share: int, context_share: int) -> Cases:
    """Of six, that many are bandits, and that many have contexts; the rest choose once, blindly."""

    @_strategy
    def drawn(draw: st.DrawFn) -> TheoremCase:
        pick = Picker(draw)
        is_bandit = pick.one(range(6)) < bandit_share
        description = (describe_bandit if is_bandit else describe_model)(pick, _SMALL)
        names = list(description["components"])
        has_contexts = pick.one(range(5, -1, -1)) < context_share
        switch = pick.some(names) if has_contexts else []
        candidates = some_candidates(
            pick, names, switch if switch and not pick.rarely(6) else [], 2
        )
        if names not in candidates and pick.rarely(3):
            candidates.append(names)
        selection: dict[str, object] = {"candidates": candidates}
        if has_contexts:
            watched = switch if switch and not pick.rarely(3) else names
            selection |= {"switch": switch, **when(pick, watched, candidates)}
        return TheoremCase(drawn_model({**description, "selection": selection}))

    return drawn


@_strategy
def context_tasks(draw: st.DrawFn) -> TheoremCase:
    split = _Split(draw)
    pick, kept = split.pick, split.kept
    candidates = some_candidates(pick, split.names, kept * (not pick.rarely(8)), 2)
    timing = when(pick, split.names if pick.rarely(6) else kept, candidates)
    selection = {"candidates": candidates, "switch": kept, **timing}
    return TheoremCase(
        drawn_model({**split.description, "selection": selection}), kept, split.noise
    )
