"""Coq files that hold Coq's evaluator against the Python one."""

import itertools
import random
from fractions import Fraction

from absel_verify import InputError, build_model
from absel_verify.certificates.coq.file import CoqFile
from absel_verify.certificates.coq.rules import RuleWriter, TermWriter
from absel_verify.certificates.process import model_process
from absel_verify.model.expressions import operators as ops
from absel_verify.model.expressions.evaluation import distribution
from absel_verify.model.expressions.tree import Const, make, nodes, now, table

_INPUTS = {now("a"): -3, now("b"): 2, now("c"): Fraction(-7, 2), now("d"): 0, now("w"): 'a"é'}
_ANY_NUMBER = [ops.ADD, ops.MULTIPLY, ops.XOR, ops.MIN, ops.MAX, ops.ANY, ops.ALL]
_TWO = [ops.DIVIDE, ops.FLOOR_DIVIDE, ops.MODULO, ops.POWER, ops.EQUAL, ops.LESS, ops.AT_MOST]


def _expression(rng, depth):
    if depth == 0:
        return rng.choice([*_INPUTS, *map(Const, [1, -1, 3, Fraction(1, 3), 'a"é', "a"])])

    def part():
        return _expression(rng, rng.randrange(depth))

    def items():
        if rng.random() < 0.3:
            return make(ops.RANGE, *(part() for _ in range(rng.randint(1, 3))))
        return make(ops.LIST, *(part() for _ in range(3)))

    chances = make(ops.LIST, Const(Fraction(1, 4)), now("d"), Const(Fraction(3, 4)))
    rows = [(2, ops.ANYTHING), (ops.ANYTHING, 'a"é'), (-3, 0), (ops.ANYTHING, ops.ANYTHING)]
    makers = [
        *[lambda: make(rng.choice(_ANY_NUMBER), *(part() for _ in range(rng.randint(1, 3))))] * 4,
        *[lambda: make(rng.choice(_TWO), part(), part())] * 6,
        lambda: make(rng.choice([ops.ABS, ops.NOT]), part()),
        lambda: make(rng.choice(_TWO), *[part()] * 2),
        lambda: make(ops.IF, part(), part(), part()),
        lambda: make(ops.IN, part(), items()),
        lambda: make(ops.INDEX, items(), part()),
        lambda: make(ops.BERNOULLI, make(ops.DIVIDE, part(), Const(5))),
        lambda: make(ops.UNIFORM, items()),
        lambda: make(ops.CATEGORICAL, items(), chances),
        lambda: table([part(), part()], [(row, part()) for row in rows]),
    ]
    return rng.choice(makers)()


def expressions_source(count, seed):
    """Random expressions with their distributions, and the names of the operators in them."""
    rng, cases = random.Random(seed), {}
    while len(cases) < count:
        try:
            expr = _expression(rng, rng.randint(1, 3))
            if expr.op and len(repr(found := distribution(expr, dict(_INPUTS)))) < 500:
                cases[expr] = found
        except InputError:
            continue
    file = CoqFile(build_model(components={"x": {"values": [0], "start": 0}}))
    writer, env = TermWriter(file, list(cases)), "blank"
    file.needs("Inference")
    for var, item in _INPUTS.items():
        env = f"(update {env} {writer.variable(var)} {file.value(item)})"
    file.add(f"Definition given := {env}.")
    for k, (expr, found) in enumerate(cases.items()):
        term = writer.term(expr)
        pairs = (f"({file.value(item)}, {file.number(p)})" for item, p in found.items())
        claim = f"agree (quick given ({term})) {file.listed(pairs, 'value * Qc')}"
        if not expr.random:
            claim += f" && (value_of given ({term}) =? {file.value(*found)})"
        file.prove(f"case_{k}", f"{claim} = true", "id")
    return file.source, {node.op.name for node in nodes(cases) if node.op}


def model_source(model, abstraction, most_states=12):
    """The start, and for some reachable states the view, the available actions and each step."""
    file = CoqFile(model)
    writer = RuleWriter(file, model, abstraction)
    process = model_process(model, abstraction, list(model.components))
    file.needs("Slicing")
    file.add(f"Definition live := {writer.components(model.components)}.")
    file.add("Definition slice := sliced rules live.")

    def outcome(reward, entered, chance):
        after = "None" if entered is None else f"Some {writer.state(entered)}"
        return f"(({file.number(reward)}, {after}), {file.number(chance)})"

    start = (f"weighted {writer.state(s)} {file.number(p)}" for s, p in process.starts[0].items())
    claims = ["closed rules live", f"agree (start slice) {file.listed(start, 'list value * Qc')}"]
    for state in itertools.islice(reversed(process.reachable(10_000)), most_states):
        here, moves = writer.state(state), process.moves(state)
        claims.append(f"(sliced_view live shown {here} =? {writer.state(process.view(state))})")
        claims.append(f"(offers slice {here} =? {writer.state(tuple(moves))})")
        for action, outcomes in moves.items():
            listed = file.listed(itertools.starmap(outcome, outcomes), "outcome (list value) * Qc")
            claims.append(f"agree (step slice {here} {file.value(action)}) {listed}")
    file.prove("agrees", f"forallb id {' '.join(file.listed(claims, 'bool').split())} = true", "id")
    return file.source
