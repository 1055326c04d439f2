"""A model as a pgmpy `DynamicBayesianNetwork`."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from absel_verify.core.argument_types import ModelLike
from absel_verify.core.errors import InputError, Place
from absel_verify.formats.importers.pgmpy import ROLES, Node
from absel_verify.formats.sources import load
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.numbers import Value
from absel_verify.model.expressions.rule import Network, roots, topological_order
from absel_verify.model.expressions.tree import ACTION, TRUE, Kind, Var, make, now
from absel_verify.model.factored_mdp import END, REWARD, Model
from absel_verify.model.inference.variable_elimination import Query

if TYPE_CHECKING:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DynamicBayesianNetwork

_Table = tuple[list[Node], np.ndarray]

MAX_CELLS = 5_000_000
_OFFER = Var(Kind.OUTPUT, "offer")


def to_pgmpy(model: ModelLike) -> DynamicBayesianNetwork:
    """The model as a two-slice network.

    It has the nodes (`action`, 0) and (`reward`, 1), and `terminal` and `available` in slice 1
    where the model has those. Locals are summed out, which turns them into same-step arcs.

    Args:
        model: A model, or anything that `load` takes.

    Returns:
        The network. Its `graph` holds the name, the criterion, and whether it is estimated.

    Raises:
        InputError: If a node's table would have over 5 million cells.

    Example:
        >>> to_pgmpy("inventory").check_model()
        True
    """
    return _Exporter(load(model)).network()


class _Exporter:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.role = {role: _unused(role, model) for role in ROLES}
        self.step = dict(model.step_network)
        if not model.episodic:
            del self.step[END]
        if model.available.expr is not TRUE:
            self.step[_OFFER] = model.available.rewritten(make(ops.ANY, model.available.expr))
        self.outputs = [
            var for var in topological_order(self.step, self.step) if var.kind != Kind.LOCAL
        ]
        self.values = {name: list(part.values) for name, part in model.components.items()}
        self.values[self.role["action"]] = list(model.actions)
        self.values[self.role["terminal"]] = self.values[self.role["available"]] = [0, 1]
        rewards = model.ranges.of(self.step[REWARD].expr).values
        if rewards is None:
            raise self._too_large("the reward")
        self.values[self.role["reward"]] = sorted(rewards)

    def _too_large(self, what: object) -> InputError:
        cause = f"the table of {what} is over the limit of {MAX_CELLS:,} cells"
        return InputError(
            cause, "pgmpy needs full tables; use fewer parents.", Place(self.model.name)
        )

    def _node(self, var: Var) -> Node:
        special = {ACTION: "action", REWARD: "reward", END: "terminal", _OFFER: "available"}
        name = self.role[special[var]] if var in special else var.name
        return name, int(var.kind not in (Kind.NOW, Kind.ACTION))

    def _tied(self, output: Var) -> Network:
        """The rules of `output` and of the earlier outputs that share a local with it."""
        hidden = {var: rule for var, rule in self.step.items() if var.kind == Kind.LOCAL}
        earlier = self.outputs[: self.outputs.index(output) + 1]
        behind = {var: set(topological_order(hidden, self.step[var].expr.reads)) for var in earlier}
        tied = {output, *behind[output]}
        while more := [var for var in earlier if var not in tied and behind[var] & tied]:
            tied.update(more, *map(behind.__getitem__, more))
        return {var: rule for var, rule in self.step.items() if var in tied}

    def _table(self, var: Var, rules: Network) -> _Table:
        """The parents of `var`, and its distribution: one axis for it, then one a parent."""
        drawn = [other for other in rules if other.kind != Kind.LOCAL and other is not var]
        given = roots(rules, rules)
        nodes = [self._node(item) for item in (var, *given, *drawn)]
        axes = [{value: k for k, value in enumerate(self.values[name])} for name, _ in nodes]
        if math.prod(map(len, axes)) > MAX_CELLS:
            raise self._too_large(nodes[0][0])
        cells, query = np.zeros([len(axis) for axis in axes]), Query(rules, given, [var, *drawn])
        for case in itertools.product(*axes[1 : 1 + len(given)]):
            with contextlib.suppress(InputError):  # an action that is not available
                for (value, *rest), chance in query.distribution(*case).items():
                    row = (value, *case, *rest)
                    cells[tuple(map(dict.__getitem__, axes, row))] = float(chance)
        cells[0] += cells.sum(axis=0) == 0
        return nodes[1:], cells / cells.sum(axis=0)

    def network(self) -> DynamicBayesianNetwork:
        import networkx
        from pgmpy.models import DynamicBayesianNetwork
        from pgmpy.models.DynamicBayesianNetwork import DynamicNode

        model, starts = self.model, self.model.start_network
        tables = {self._node(var): self._table(var, self._tied(var)) for var in self.outputs}
        for name in model.components:
            tables[name, 0] = self._table(now(name), {now(name): starts[now(name)]})
        network = DynamicBayesianNetwork()
        nodes = [(name, t) for name, _ in (*tables, (self.role["action"], 0)) for t in (0, 1)]
        # pgmpy's own add_node knows only slice 0.
        networkx.DiGraph.add_nodes_from(network, itertools.starmap(DynamicNode, nodes))
        try:
            network.add_edges_from(
                (p, node) for node, (parents, _) in tables.items() for p in parents
            )
        except ValueError:
            cause = "start rules and same-step arcs together form a cycle, which pgmpy cannot hold"
            raise InputError(cause, "Reverse one of them.", Place(model.name)) from None
        self._connect(network, nodes)
        for node in dict.fromkeys(nodes):
            parents = [tuple(parent) for parent in network.get_parents(DynamicNode(*node))]
            network.add_cpds(self._cpd(node, parents, tables))
        network.graph.update(name=model.name, discount=model.discount, horizon=model.horizon)
        used = {role: name for role, name in self.role.items() if (name, 0) in nodes}
        network.graph.update(used, reward=(used["reward"], 1), reward_noise=model.reward_noise)
        network.graph.update(estimated=model.estimated)
        return network

    def _connect(self, network: DynamicBayesianNetwork, nodes: Sequence[Node]) -> None:
        """Adds arcs that change nothing, since pgmpy copies and samples only nodes with arcs."""
        action, reward = self.role["action"], self.role["reward"]
        # This one also shows which slice's reward is the step's, once a copy has lost `graph`.
        if all(parent[1] == 1 for parent in network.get_parents((reward, 1))):
            network.add_edge((action, 0), (reward, 1))
        if not network.degree((reward, 0)):
            # A parent costs cells. But past two slices, pgmpy takes a parent's value for an index.
            read = [(action, 1), (reward, 1), *network.get_parents((reward, 1))]
            fits = math.prod(len(self.values[node[0]]) for node in read) <= MAX_CELLS
            network.add_edge(*([(action, 0), (reward, 0)] if fits else [(reward, 0), (action, 1)]))
        for name, t in nodes:
            if not network.degree((name, t)):
                network.add_edge((name, 0), (name, 1))

    def _cpd(
        self, node: Node, parents: Sequence[Node], tables: Mapping[Node, _Table]
    ) -> TabularCPD:
        """The arcs that pgmpy copies from the other slice get idle axes."""
        from pgmpy.factors.discrete import TabularCPD

        size = len(self.values[node[0]])
        read, cells = tables.get(node, ([], np.full(size, 1 / size)))
        order = [*read, *(parent for parent in parents if parent not in read)]
        sizes = [len(self.values[name]) for name, _ in order]
        if size * math.prod(sizes) > MAX_CELLS:
            raise self._too_large(node[0])
        idle = (1,) * (len(order) - len(read))
        cells = np.broadcast_to(cells.reshape(cells.shape + idle), (size, *sizes))
        names = {item: list(map(_state, self.values[item[0]])) for item in (node, *order)}
        return TabularCPD(node, size, cells.reshape(size, -1), order, sizes, state_names=names)


def _unused(name: str, model: Model) -> str:
    return _unused(name + "_", model) if name in model.components else name


def _state(value: Value) -> Value:
    return float(value) if isinstance(value, Fraction) else value
