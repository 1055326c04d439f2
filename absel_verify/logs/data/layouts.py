"""How other tools name the columns of a log, and what they mean by them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache


@dataclass(frozen=True)
class Layout:
    """One tool's way to write a log. Names are spelt as `name_key` gives them.

    Beside the roles that a user can name, there are three more flags. `done` marks an end that
    may be a terminal state or a time limit, `first` a start, and `last` a row that holds only the
    final observation. A log that has all columns of `signature` is read by the rest of the entry:
    if some columns match `observed`, only they are features, and those that match `unread` never
    are.
    """

    tool: str
    roles: Mapping[str, str]
    signature: tuple[str, ...] = ()
    observed: str | None = None
    unread: str | None = None
    # Roles whose column has too common a name to be taken in just any log.
    own_roles: Mapping[str, str] = field(default_factory=dict)
    may_lack_reward: bool = False
    steps_are_times: bool = False
    bootstraps: bool = False  # at a time limit, the reward has the critic's value added


LAYOUTS = (
    # common/buffers.py: `dones` is also true at a time limit, and `timeouts` only there.
    Layout(
        "Stable-Baselines3 replay buffer",
        {"action": "actions", "reward": "rewards", "done": "dones", "truncated": "timeouts"},
        signature=("dones", "timeouts"),
    ),
    # common/buffers.py, and collect_rollouts in common/on_policy_algorithm.py.
    Layout(
        "Stable-Baselines3 rollout buffer",
        {"first": "episode_starts"},
        signature=("episode_starts", "advantages"),
        unread="returns|values",
        bootstraps=True,
    ),
    # offline/json_writer.py and offline/offline_env_runner.py.
    Layout(
        "RLlib",
        {"episode": "eps_id", "terminated": "terminateds", "truncated": "truncateds"},
        signature=("eps_id", "obs"),
        observed="obs",
        own_roles={"step": "t"},
    ),
    # The README's "Dataset Format": `is_terminal` is about the observation of the last row.
    Layout(
        "RLDS",
        {"first": "is_first", "done": "is_last", "terminated": "is_terminal"},
        signature=("is_last", "is_first|is_terminal"),
        observed="observation",
        unread="discount",
        own_roles={"last": "is_last"},
    ),
    # datasets/utils.py, and rl/gym_manipulator.py, where `next.done` includes time limits.
    Layout(
        "LeRobot",
        {"episode": "episode_index", "step": "frame_index", "reward": "next_reward"},
        signature=("episode_index", "frame_index"),
        observed="observation|task_index",
        unread="observation_images?|timestamp|index|next_(done|truncated|success)",
        may_lack_reward=True,
    ),
    # Gymnasium's names, which Minari shares. Its episodes have one more observation than actions.
    Layout("Minari or Gymnasium", {"terminated": "terminations", "truncated": "truncations"}),
    # scripts/generation/mujoco/collect_data.py: at the time limit `terminals` is never true.
    Layout(
        "D4RL",
        {"terminated": "terminals", "truncated": "timeouts"},
        signature=("terminals", "timeouts"),
    ),
    # dataset/io.py, for version 1. A later dump is a list of episodes.
    Layout("d3rlpy", {"done": "episode_terminals"}, signature=("terminals", "episode_terminals")),
    # docs/usage.rst: `sequence_number` only gives the order, and may be a time stamp.
    Layout(
        "ReAgent",
        {"episode": "mdp_id", "step": "sequence_number"},
        signature=("mdp_id", "sequence_number"),
        observed="state_features",
        unread="possible_actions|possible_next_actions|ds|metrics",
        steps_are_times=True,
    ),
    # data/types.py and data/rollout.py: `terminal` is true at a time limit too.
    Layout(
        "imitation",
        {"action": "acts", "reward": "rews"},
        signature=("obs", "acts"),
        may_lack_reward=True,
    ),
)
PLAIN = Layout("", {})

_COMMON_NAMES = {
    "action": "act",
    "reward": "rew",
    "episode": "episodes episode_id episode_ids episode_idx episode_number ep ep_id trajectory "
    "trajectory_id traj_id session_id",
    "step": "timestep time_step step_id step_idx step_index",
    "terminated": "terminal termination is_terminated next_terminated",
    "truncated": "timeout truncation is_truncated time_limit_truncated next_truncated",
    "done": "done is_done next_done episode_end episode_ends episode_done end_of_episode",
    "first": "episode_start is_start is_init new_episode first",
    # Which of several environments a row is from.
    "stream": "env_id env_ids env_idx env_index env_num env_rank environment_id worker_id "
    "worker_index actor_id agent_id agent_index",
}
NAMES = {
    role: (role, *(one.roles[role] for one in LAYOUTS if role in one.roles), *common.split())
    for role, common in _COMMON_NAMES.items()
}
# A feature may be called so too, so the cells have to bear the role out.
EVERYDAY_WORDS = ("done", "terminal", "timeout", "first", "termination", "truncation")
STREAM_WORDS = ("stream", "env", "environment", "worker", "actor", "agent", "slot", "rank", "copy")
# What an agent or a trainer adds once the action has been chosen.
_AFTERWARDS = re.compile(
    r"infos|advantages?|value_targets|log_?probs?|action_(logp|log_probs?|prob|probability)"
    r"|(returns?|rewards?)_to_go|rtg|episode_returns?"
)
_OBSERVATION_WORDS = ("observations", "observation", "obs", "states", "state", "s")
_NEXT_WORDS = ("next", "prime", "tp1")
_PERHAPS_NEXT_WORDS = ("new", "after", "post", "following", "successor")


@lru_cache(2**15)
def name_key(name: object) -> str:
    """What the spellings of one name share: `nextObs`, `next.obs` and `Next Obs` are `next_obs`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).casefold()
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"['′](?![^\W_])|t ?\+ ?1", "_prime_", words)))


def layout_of(names: Iterable[object]) -> Layout:
    keys = {re.sub(r"(_\d+)+$", "", name_key(name)) for name in names}

    def fits(layout: Layout) -> bool:
        return all(keys.intersection(names.split("|")) for names in layout.signature)

    return next((one for one in LAYOUTS if one.signature and fits(one)), PLAIN)


def role_named(name: object, layout: Layout = PLAIN) -> str | None:
    """The role that a column of this name usually plays."""
    key = name_key(name)
    own = (role for role, column in layout.own_roles.items() if key == column)
    return next(own, next((role for role, names in NAMES.items() if key in names), None))


def is_observation(name: object) -> bool:
    return name_key(name) in _OBSERVATION_WORDS


def subject_of(name: object) -> tuple[str, ...]:
    """What a column shares with its next value, as `state_0` does with `next_obs_0`."""
    words = re.sub(r"^(obs|state|s)(2|p)(?=_|$)", r"\1", name_key(name)).split("_")
    later = (*_NEXT_WORDS, *_PERHAPS_NEXT_WORDS)
    return tuple("obs" if w in _OBSERVATION_WORDS else w for w in words if w not in later)


def is_next(name: object) -> bool:
    """Whether the name says that the column is a next value."""
    words = name_key(name).split("_")
    is_new_state = "new" in words and subject_of(name)[:1] == ("obs",)
    return len(words) > 1 and (is_new_state or any(word in _NEXT_WORDS for word in words))


def may_be_next(name: object) -> bool:
    """Whether the name leaves that open: `new_x` may be the next x, or a feature."""
    key = name_key(name)
    is_second = re.match(r"(obs|state|s)(2|p)(_|$)", key)
    return bool(is_next(name) or is_second or {*key.split("_")} & {*_PERHAPS_NEXT_WORDS})


def unread_among(names: Iterable[str], layout: Layout, named: Mapping[str, str]) -> list[str]:
    """The columns that are neither features nor needed. Those that the user `named` are needed."""

    def matches(pattern: str | None, name: str) -> bool:
        return bool(pattern and re.match(rf"({pattern})(_|$)", name_key(name)))

    def is_needed(name: str) -> bool:
        stem = re.sub(r"(_\d+)+$", "", name_key(name))
        is_next_state = may_be_next(name) and subject_of(name)[:1] == ("obs",)
        return bool(role_named(stem, layout)) or is_next_state or stem in STREAM_WORDS

    names = list(names)
    asked = {name_key(part) for name in named.values() for part in name.split(",")}
    observes = any(matches(layout.observed, name) for name in names if name != "task_index")
    return [
        name
        for name in names
        if name_key(name) not in asked
        if _AFTERWARDS.fullmatch(name_key(name))
        or matches(layout.unread, name)
        or (observes and not matches(layout.observed, name) and not is_needed(name))
    ]
