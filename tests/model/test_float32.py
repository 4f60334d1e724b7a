"""Numbers of type float32 are known as such, in every container that they may come in."""

import pickle
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import binom

import mvexact as mv
from mvexact import MDP, TimeVaryingPolicy, evaluate, risk
from mvexact.errors import InvalidPolicy

COUNTS = np.array([2260, 2513, 1614])
DOUBLES = COUNTS / COUNTS.sum()
ROW = np.float32(COUNTS) / np.float32(COUNTS.sum())
"""It sums to 1 and stands for nothing simple, so its bits do not tell. Its masses fall short."""
LEVEL, REWARDS = 4773 / 6387, [0.0, 1, 2]
PAID = np.tile(REWARDS, (3, 1))


class Tensor:
    """As much of PyTorch's as a reader of numbers meets."""

    dtype = "torch.float32"

    def __init__(self, values):
        self.values = np.asarray(values)
        self.shape, self.ndim, self.item = self.values.shape, self.values.ndim, self.values.item

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return map(Tensor, self.values)

    def __float__(self):
        return float(self.values)


ROWS = {
    "array": np.asarray,
    "list": list,
    "Series": pd.Series,
    "nullable Series": partial(pd.Series, dtype="Float32"),
    "tensor": Tensor,
    "list of tensors": lambda row: list(Tensor(row)),
}
POLICIES = {
    "array": lambda row: np.array([row] * 3),
    "tensor": lambda row: Tensor([row] * 3),
    "sparse": lambda row: csr_array(np.array([row] * 3)),
    "DataFrame": lambda row: pd.DataFrame(np.array([row] * 3)).iloc[::-1, ::-1],
    "nullable DataFrame": lambda row: pd.DataFrame(np.array([row] * 3), dtype="Float32"),
    "DataFrame without the end": lambda row: pd.DataFrame(np.array([row] * 2)),
    "DataFrame of two types": lambda row: pd.DataFrame(np.array([row] * 3)).astype({2: float}),
    "dict of dicts": lambda row: {state: dict(enumerate(row)) for state in (0, 1)},
    "dict of dicts of tensors": lambda row: {s: dict(enumerate(Tensor(row))) for s in (0, 1)},
    "function to dicts": lambda row: lambda state: dict(enumerate(row)),
}
CONTAINERS = {
    "list": lambda row: [row] * 3,
    "list with floats": lambda row: [row, row, DOUBLES],
    "list with integers": lambda row: [row, row, [1, 0, 0]],
    "list with fractions": lambda row: [row, row, [Fraction(1, 3)] * 3],
    "list with text": lambda row: [row, row, ["1/3"] * 3],
    "dict": lambda row: {1: row, 0: row},
    "function": lambda row: lambda state: row,
}
POLICIES |= {
    f"{outer} of {inner}": lambda row, wrap=wrap, form=form: wrap(form(row))
    for outer, wrap in CONTAINERS.items()
    for inner, form in ROWS.items()
}


def bandit(**options):
    """Two states in which the action is the reward, and an end state that is never reached."""
    moves = [[[0.5, 0.5, 0]] * 3] * 2 + [[[0, 0, 1]] * 3]
    return MDP(moves, [REWARDS, REWARDS, [0, 0, 0]], 0.5, start=0, **options)


def assert_jumps_at(level, result):
    first_reward = partial(risk.return_quantile, horizon=1)
    for quantile in risk.reward_quantile, first_reward:
        assert quantile(result, [level, level * (1 + 1e-6)]).tolist() == [1, 2]


def test_the_bits_of_the_row_do_not_tell():
    assert risk.reward_quantile(evaluate(bandit(), [ROW.tolist()] * 3), LEVEL) == 2


@pytest.mark.parametrize("form", POLICIES.values(), ids=POLICIES)
def test_a_policys_mass_reaches_its_level(form):
    assert_jumps_at(LEVEL, evaluate(bandit(), form(ROW)))
    assert_jumps_at(LEVEL, evaluate(bandit(), TimeVaryingPolicy([form(ROW), [DOUBLES] * 3])))


@pytest.mark.parametrize("name", [name for name in POLICIES if "two types" not in name])
def test_an_exact_model_reads_the_decimals_of_a_policy(name):
    policy = evaluate(bandit(exact=True), POLICIES[name](np.float32([0.1, 0.3, 0.6]))).policy
    assert policy[0].tolist() == [Fraction(1, 10), Fraction(3, 10), Fraction(3, 5)]


def test_a_batch_and_a_pickle_keep_the_type():
    batch = evaluate(bandit(), [np.array([DOUBLES] * 3), np.array([ROW] * 3)])
    assert_jumps_at(LEVEL, pickle.loads(pickle.dumps(batch))[1])


@pytest.mark.parametrize("unused", [ROW, np.float32([0.1, 0.3, 0.6]).tolist()])
def test_a_float64_row_gets_no_slack_from_its_neighbour(unused):
    result = evaluate(bandit(), [DOUBLES, DOUBLES, unused])
    assert risk.reward_quantile(result, [LEVEL, LEVEL * (1 + 1e-12)]).tolist() == [1, 2]


@pytest.mark.parametrize("mass", [301 / 1024, 0.75**10, Fraction(1229, 4096)])
def test_a_row_that_float32_could_hold_gets_no_slack_from_one_that_it_does(mass):
    short, levels = [0, mass, 1 - mass], [mass, mass * (1 + 1e-12)]
    moves = MDP([[ROW], [short], [short]], PAID[:, None], 0.5, start=1)
    over_time = TimeVaryingPolicy([np.array([short] * 3), [short, short, ROW]])
    for result in evaluate(bandit(), [short, short, ROW]), evaluate(bandit(), over_time):
        assert risk.reward_quantile(result, levels).tolist() == [1, 2]
    assert risk.reward_quantile(evaluate(moves.replace()), levels).tolist() == [1, 2]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_exact_reads_each_number_in_its_own_precision(form):
    rewards = form([[1 + 2.0**-20, np.float32(0.1)]])
    mdp = MDP([[[1.0], [1.0]]], rewards, 0.5).replace(discount=0.25)
    assert mdp.exact().table.reward.tolist() == [Fraction("1.0000009536743164"), Fraction(1, 10)]


@pytest.mark.parametrize("kind", [np.int64, np.uint64])
@pytest.mark.parametrize("other", [0.5, np.float32(0.5), -1])
def test_an_integer_in_a_frame_is_not_changed_by_its_neighbours(kind, other):
    frame = pd.DataFrame({0: [kind(2**53 + 1)], 1: [other]})
    mdp = MDP([[[1], [1]]], frame, "1/2", exact=True if other > 0 else None)
    assert mdp.table.reward.tolist() == [2**53 + 1, other]


def test_tensors_may_miss_1_by_their_rounding():
    row = np.float32([0.1, 0.2, 0.7])
    outcomes = [
        (chance, 0, int(paid), False) for chance, paid in zip(Tensor(row), REWARDS, strict=True)
    ]
    for result in (
        evaluate(bandit(), lambda _: Tensor(row)),
        evaluate(MDP.from_outcomes([[outcomes]], 0.5)),
    ):
        assert result.mean_reward == pytest.approx(1.6, 1e-7)


@pytest.mark.parametrize("dtype", ["Float32", "Float64", object, None])
def test_only_an_end_state_may_have_missing_probabilities(dtype):
    form = partial(pd.DataFrame, dtype=dtype) if dtype else list
    known, missing = [0.25, 0.25, 0.5], [pd.NA] * 3
    assert evaluate(bandit(), form([known, known, missing])).mean_reward == 1.25
    with pytest.raises(InvalidPolicy, match=r"policy\[1, 0\] is nan"):
        evaluate(bandit(), form([known, missing, known]))


def test_a_tensor_that_refuses_to_be_an_array_is_quoted():
    class Attached(Tensor):
        def __array__(self, dtype=None, copy=None):
            raise RuntimeError("detach it first")

    with pytest.raises(InvalidPolicy, match=r"policy cannot be made an array \(detach it first\)"):
        evaluate(bandit(), Attached([ROW] * 3))


def test_the_slack_of_a_return_grows_with_the_root_of_the_horizon():
    """The number of 1s among 400 tosses, whose chance of a 1 was meant to be 3/10."""
    coin, level = MDP([[[1.0], [1.0]]], [[1, 0]], 1), float(binom.cdf(120, 400, 0.3))
    result = evaluate(coin, np.float32([[0.3, 0.7]]), horizon=400)
    assert risk.return_quantile(result, [level, level + 3e-6]).tolist() == [120, 121]


def test_a_widened_row_keeps_its_slack_beside_float64():
    widened = np.float32([0.7, 0.2, 0.1]).tolist()
    assert_jumps_at(0.9, evaluate(bandit(), [widened, widened, DOUBLES]))


@pytest.mark.parametrize("shape", [(3, 3), (2, 3, 3)])
def test_a_policy_file_keeps_the_type(shape, tmp_path):
    np.save(tmp_path / "policy.npy", np.broadcast_to(ROW, shape))
    assert_jumps_at(LEVEL, evaluate(bandit(), mv.load_policy(tmp_path / "policy.npy", bandit())))


@pytest.mark.parametrize("form", ROWS.values(), ids=ROWS)
def test_a_start_and_a_level_keep_the_type(form):
    stays = partial(MDP, np.eye(3)[:, None], REWARDS, 0.5)
    assert_jumps_at(LEVEL, evaluate(stays(form(ROW))))
    assert_jumps_at(LEVEL, evaluate(stays().replace(initial=form(ROW))))
    above = np.nextafter(np.float32([LEVEL]), np.float32(1))
    assert risk.reward_quantile(evaluate(stays(DOUBLES)), form(above)).tolist() == [1]
    assert risk.reward_quantile(evaluate(stays(DOUBLES)), next(iter(Tensor(above)))) == 1
    assert risk.reward_quantile(evaluate(stays(DOUBLES)), above.item()) == 2


OUTCOMES = [(chance, 0, reward, False) for chance, reward in zip(ROW, REWARDS, strict=True)]
MODELS = {
    "rows of two types": lambda: MDP([[ROW], [ROW], [DOUBLES]], PAID[:, None], 0.5),
    "sparse": lambda: MDP(csr_array(np.array([ROW] * 3)), PAID[:, None], 0.5),
    "frames": lambda: MDP([pd.DataFrame([ROW], dtype="Float32")] * 3, PAID[:, None], 0.5),
    "chain": lambda: MDP.from_chain([ROW, ROW, DOUBLES], PAID),
    "chain in a frame": lambda: MDP.from_chain(pd.DataFrame([ROW] * 3, dtype="Float32"), PAID),
    "toolbox": lambda: mv.from_mdptoolbox([[ROW, ROW, DOUBLES]], [PAID], 0.5),
    "outcomes": lambda: MDP.from_outcomes([[OUTCOMES]], 0.5),
    "tensors": lambda: MDP.from_outcomes([[[(Tensor(p), *rest) for p, *rest in OUTCOMES]]], 0.5),
    "function": lambda: MDP.from_function(lambda state, action: OUTCOMES, [0], 0.5, start=0),
    **{
        f"termination of {kind.__name__}": lambda kind=kind: MDP(
            np.array([[ROW]] * 3), PAID[:, None], 0.5, termination=np.zeros((3, 1), kind)
        )
        for kind in (bool, int, float, object)
    },
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_a_models_mass_reaches_its_level(build):
    for mdp in build(), build().replace(discount=0.25):
        assert_jumps_at(LEVEL, evaluate(mdp))
