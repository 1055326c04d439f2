"""Honest certificates are accepted, and no change to one, or to its model, gets a lie through."""

import copy
import re
from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from absel_verify import InputError, build_model
from absel_verify.analysis.certifying.evidence import stored_bases
from absel_verify.certificates import basis, graph, regions, witness
from absel_verify.certificates.format import RegionRecord, encoded, require
from absel_verify.certificates.recheck import recheck
from absel_verify.certificates.reduction import live_components, reduced
from absel_verify.core.budget import Budget
from absel_verify.core.errors import TooLarge
from absel_verify.markov.complete import belief_basis as complete
from absel_verify.model.flat.exact import POMDP, ExactMDP
from absel_verify.model.spec.abstractions import abstraction_of
from absel_verify.strategies import abstractions, bandits, models
from absel_verify.strategies.rules import drawn_model
from properties.oracle import Oracle
from support.certificates import STEPS, certificate, forged, needs_coq

KINDS = {"graph", "one-step", "invariant", "local", "basis", "witness"}
FALSE_CLAIM = "a false claim was accepted"
RANDOMS = st.randoms(use_true_random=False)


def with_twin(model):
    """The model, rewarded by a copy of its first component: what an invariant proof is for."""
    name, part = next(iter(model.components.items()))
    twin = {"values": list(part.values), "start": name, "next": f"next({name})"}
    components = model.description["components"] | {"twin": twin}
    return drawn_model(model.description | {"components": components, "reward": "twin"})


@st.composite
def cases(draw):
    general = models(min_components=2)
    families = [general] * 3 + [general.map(with_twin), bandits(min_components=2, offers=True)]
    model = draw(draw(st.sampled_from(families)))
    if "twin" in model.components:
        return model, [name for name in model.components if name != "twin"]
    return model, draw(abstractions(model, kinds=("subset", "subset", "expression", "context")))


def certificates(model, keep):
    """One from each step that reaches a verdict."""
    steps = (
        STEPS
        if abstraction_of(model, keep).kept_components < live(model, keep)
        else ["graph", "complete"]
    )
    return list(filter(None, (certificate(model, keep, step) for step in steps)))


def live(model, keep):
    return live_components(reduced(model), abstraction_of(model, keep).reads)


def truth(model, keep):
    """By brute force where that finds a mismatch, and else by the complete decision."""
    if Oracle(model, keep).shortest_mismatch(max_beliefs=20)[0] is not None:
        return "refuted"
    return certificate(model, keep, "complete")["markov"]


def counted(examples, strategies, body):
    """Run `body` on drawn cases, and count the outcomes that it yields."""
    counts = Counter()

    @settings(max_examples=examples, phases=["generate"], report_multiple_bugs=False)
    @given(st.tuples(*strategies))
    def run(drawn):
        counts.update(body(*drawn))

    run()
    return counts


def test_every_step_writes_certificates_that_are_accepted():
    def body(case):
        for document in certificates(*case):
            result = recheck(case[0], document)
            assert result.status == "accepted", result.reason
            yield result.evidence

    counts = counted(120, [cases()], body)
    assert all(counts[kind] >= 3 for kind in KINDS), counts


def with_one_rule_of(other, model, rng):
    description = copy.deepcopy(model.description)
    name = rng.choice(list(model.components))
    theirs = other.description
    key = rng.choice(["start", "next", "next", "reward", "terminal", "available"])
    if key in ("start", "next"):
        size = len(model.components[name].values)
        source = rng.choice([k for k in model.components if k != name])
        rules = [0, f"uniform(range({size}))", f"{source} % {size}"]
        rules += [f"({name} + next({source})) % {size}", name] * (key == "next")
        description["components"][name][key] = rng.choice(rules)
    else:
        description.pop(key, None)
        description |= {key: theirs[key]} if key in theirs else {}
    return build_model(**description)


def against_changed_models(case, other, rng):
    model, keep = case
    documents = certificates(model, keep)
    for _ in range(6):
        try:
            changed = with_one_rule_of(other, model, rng)
            is_so = truth(changed, keep)
        except InputError:
            continue
        for document in documents:
            if document["markov"] != is_so:
                document["model"]["hash"] = changed.summary.hash
                assert recheck(changed, document).status == "refused", FALSE_CLAIM
                yield document["evidence"]["kind"]


def test_a_certificate_is_refused_for_a_model_where_its_claim_is_false():
    counts = counted(200, [cases(), models(), RANDOMS], against_changed_models)
    assert all(counts[kind] >= 3 for kind in KINDS), counts


def leaves(data):
    for key, item in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(item, dict | list):
            yield from leaves(item)


def test_a_changed_number_is_refused():
    def body(case, rng):
        for document in certificates(*case):
            places = [
                (holder, key)
                for holder, key in leaves(document["evidence"])
                if isinstance(holder[key], str) and re.fullmatch(r"[0-9/]+", holder[key])
                if key == "forecast" or isinstance(holder, list)
                if holder[key] is holder[-1 if isinstance(holder, list) else key]
                if not (isinstance(holder, list) and holder[0] == "term")
            ]
            if places:
                holder, key = rng.choice(places)
                holder[key] = str(Fraction(holder[key]) + Fraction(1, 10**30))
                assert recheck(case[0], document).status == "refused"
                yield document["evidence"]["kind"]

    counts = counted(100, [cases(), RANDOMS], body)
    assert all(counts[kind] >= 10 for kind in ("basis", "local", "witness")), counts


def test_no_damage_crashes_the_checker_or_passes_for_a_false_claim():
    junk = [
        None,
        True,
        -1,
        0,
        1,
        0.5,
        "",
        "0",
        "1/0",
        "x0",
        "x1",
        "proved",
        "refuted",
        [],
        [[]],
        {},
    ]

    def body(case, rng):
        model, keep = case
        for original in certificates(model, keep) * 4:
            document = copy.deepcopy(original)
            places = [*leaves(document["evidence"]), *leaves(document["abstraction"]["keep"])]
            places += [(document, "markov"), (document, "evidence"), (document, "abstraction")]
            holder, key = rng.choice(places)
            if rng.random() < 0.4:
                del holder[key]
            else:
                holder[key] = rng.choice(junk)
            if repr(document) == repr(original):
                continue
            result = recheck(model, document)
            if result.status == "accepted" and not document["abstraction"]["expressions"]:
                assert result.markov == truth(model, document["abstraction"]["keep"])
            yield result.status

    counts = counted(50, [cases(), RANDOMS], body)
    assert counts["refused"] > max(150, 10 * counts["accepted"]), counts


def forgeries(model, keep, rng):
    """The best attempt at each proof that does not list the states."""
    abstraction, names = abstraction_of(model, keep), sorted(live(model, keep))
    unseen = [name for name in names if name not in abstraction.kept_components]
    yield {"kind": "one-step"}
    yield {"kind": "graph", "components": names, "fresh": unseen}
    yield {"kind": "invariant", "components": list(model.components), "fixed": unseen}
    ties, parts = regions.Ties(reduced(model), abstraction, names), []
    groups = {frozenset(ties.group([name])): name for name in unseen}.values()
    for hidden in [unseen] if unseen and rng.random() < 0.3 else [[name] for name in groups]:
        helpers = [var for var in ties.step if ties.can_help(var) and rng.random() < 0.5]
        try:
            process = ties.process(ties.group(hidden), helpers)
            steps = ExactMDP(
                process.names, lambda p=process: p.starts, lambda s, p=process: p.moves(s).items()
            )
            found = complete.decide(POMDP(steps, process.view), Budget())
        except (InputError, TooLarge):
            continue
        if isinstance(found, complete.BasisProof):
            named = [(var.kind, var.name) for var in helpers]
            parts.append(encoded(RegionRecord(hidden, named, process.names, *stored_bases(found))))
    yield {"kind": "local", "components": names, "regions": parts}


def against_forgeries(case, rng):
    is_so = truth(*case)
    for evidence in forgeries(*case, rng):
        status = recheck(case[0], forged(*case, **evidence)).status
        assert status == "refused" or is_so == "proved", FALSE_CLAIM
        yield evidence["kind"], status


def test_no_proof_can_be_forged():
    counts = counted(250, [cases(), RANDOMS], against_forgeries)
    for kind in KINDS - {"basis", "witness"}:
        assert min(counts[kind, "accepted"], counts[kind, "refused"]) >= 5, counts


@pytest.mark.parametrize(
    ("module", "skipped"),
    [
        (graph, "shares its draw"),
        (graph, "does not start with"),
        (regions, "in none of its regions"),
        (basis, "outside the spans"),
        (witness, "predict"),
    ],
)
def test_these_properties_catch_a_checker_that_skips_a_condition(monkeypatch, module, skipped):
    monkeypatch.setattr(module, "require", lambda holds, why: require(holds or skipped in why, why))
    with pytest.raises(AssertionError, match=FALSE_CLAIM):
        if module in (graph, regions):
            counted(3_000, [cases(), RANDOMS], against_forgeries)
        else:
            counted(3_000, [cases(), models(), RANDOMS], against_changed_models)


@needs_coq
def test_the_kernel_agrees_on_random_models():
    def body(case):
        result = recheck(case[0], certificate(*case, "complete"), coq=True)
        assert result.status == "accepted", result
        yield result.markov

    assert counted(6, [cases()], body).keys() == {"proved", "refuted"}
