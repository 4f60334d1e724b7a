"""The value of a claim's text on a rational model, and random text to try it on.

The judge reads text with Python's `ast` and computes point by point, on the referee's fractions.
It shares no code with the parser, the definitions, the normal form or the counterexample search.
"""

import ast
import operator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

import mvexact as mv
from verify.jets import Jet
from verify.referee import Referee, Step

FREE = "y, c, f(s), q(s,a)"
OPERATIONS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
OPERATIONS |= {ast.Div: operator.truediv, ast.Eq: operator.eq, ast.LtE: operator.le}
OPERATIONS |= {ast.GtE: operator.ge, ast.Lt: operator.lt, ast.Gt: operator.gt}


def constant(number):
    return number.a if isinstance(number, Jet) else number


class Setting(NamedTuple):
    """Free functions have an entry for the hidden state too."""

    models: dict
    policies: dict
    risk_aversion: Fraction
    free: dict


class Judge:
    def __init__(self, setting):
        self.setting = setting
        self.referee = cache(lambda policy, model: self._referee(policy, model))
        self.own = self.referee("pi", "")
        self._table = cache(self._table)
        self._named = cache(self._named)

    def _referee(self, policy, model):
        return Referee(self.setting.models[model], self.setting.policies[policy])

    def values(self, text):
        """At each step of each model, the hidden state's included."""
        tree = ast.parse(text.replace("[@", "[pi@"), mode="eval").body
        steps = [step for model in self.setting.models for step in self.referee("pi", model).steps]
        return [constant(self._at(tree, step)) for step in steps]

    def holds(self, text):
        return all(self.values(text))

    def _at(self, node, step):
        match node:
            case ast.Constant(number):
                return Fraction(str(number))
            case ast.UnaryOp(ast.USub(), operand):
                return 0 - self._at(operand, step)
            case ast.BinOp(base, ast.Pow(), ast.Constant(exponent)):
                return self._at(base, step) ** exponent
            case ast.BinOp(left, sign, right):
                return OPERATIONS[type(sign)](self._at(left, step), self._at(right, step))
            case ast.Compare(left, [sign], [right]):
                return OPERATIONS[type(sign)](*(constant(self._at(x, step)) for x in (left, right)))
            case ast.Call(ast.Name("abs"), [inside]):
                return abs(constant(self._at(inside, step)))
            case ast.Call(ast.Name("grad"), [inside]):
                return slope(self._at(inside, step))
            case ast.Call(ast.Name("next"), [inside]):
                return self._at(inside, self._first(step.next_state))
            case ast.Call():
                return entry(self._table(node), step)
        name, policy, model = indexed(node)
        return step.reward if name == "R" else entry(self._named(name, policy, model), step)

    def _first(self, state):
        return next(step for step in self.own.steps if step.state == state)

    def _table(self, node):
        name, policy, model = indexed(node.func)
        truth = self.referee(policy, model)

        def inside(step):
            return self._at(node.args[0], step)

        if name == "P":
            return truth.per_action(inside)
        if name == "start":
            return sum(p * inside(self._first(s)) for s, p in enumerate(truth.initial))
        if name == "sum_a":
            pairs = {(step.state, step.action): inside(step) for step in truth.steps}
            return np.array(
                [sum(x for (t, _), x in pairs.items() if t == s) for s in range(truth.size)]
            )
        means = truth.per_action(inside)
        means = (truth.policy * means).sum(axis=1)
        if name == "E":
            return means
        discount = self._at(node.args[1], truth.steps[0]) if node.args[1:] else truth.discount
        assert 0 <= discount < 1
        values = truth.accumulate(means, discount)
        return values if name == "value" else (1 - discount) * (truth.initial @ values)

    def _named(self, name, policy, model):
        truth, lam = self.referee(policy, model), self.setting.risk_aversion
        if name in self.setting.free:
            return self.setting.free[name]
        if name == "psi":
            return np.vectorize(lambda p: slope(p) / p if p else None, [object])(truth.policy)
        rewards = {"V": lambda r: r, "M": lambda r: r**2}
        if name in ("W", "X", "Vlam", "Qlam", "Alam"):
            rewards["W"] = lambda r: (r - truth.mean_reward) ** 2
            rewards["Vlam"] = truth.transform(lam)
        if name in rewards:
            return truth.value_of(rewards[name])
        if of := {"Q": "V", "X": "W", "Qlam": "Vlam"}.get(name):
            return truth.action_value_of(rewards[of])
        if of := {"A": "V", "Alam": "Vlam"}.get(name):
            return truth.action_value_of(rewards[of]) - truth.value_of(rewards[of])[:, None]
        models = (self.referee("pi", each) for each in self.setting.models)
        return {
            "J": lambda: truth.mean_reward,
            "nu2": lambda: truth.volatility,
            "eta": lambda: truth.objective(lam),
            "var": lambda: truth.return_square - truth.value**2,
            "sigma2": lambda: (
                truth.initial @ truth.return_square - (truth.initial @ truth.value) ** 2
            ),
            "gamma": lambda: truth.discount,
            "lam": lambda: lam,
            "Rmax": lambda: max(abs(step.reward) for each in models for step in each.steps),
            "pi": lambda: truth.policy,
        }[name]()


def slope(number):
    """Right to one order less than the jet, so an expression may take two derivatives."""
    return Jet(number.b, 2 * number.c) if isinstance(number, Jet) else Fraction(0)


def entry(table, step: Step):
    found = (
        table[(step.state, step.action)[: table.ndim]] if isinstance(table, np.ndarray) else table
    )
    if found is None:
        raise ZeroDivisionError
    return found


def indexed(node):
    match node:
        case ast.Subscript(ast.Name(name), ast.BinOp(ast.Name(policy), _, ast.Name(model))):
            return name, policy, model
        case ast.Subscript(ast.Name(name), ast.Name(policy)):
            return name, policy, ""
    return node.id, "pi", ""


def random_setting(random, *, positive, moving, degenerate=False):
    """With termination, random rewards, unavailable actions, and a model of another support.

    If `degenerate`, discounts are often 0 or equal, and λ and the rewards are often 0.
    """
    states, actions = random.randint(1 if degenerate else 2, 3), random.randint(2, 3)
    offered = [random.sample(range(actions), random.randint(1, actions)) for _ in range(states)]
    offered[0] = range(actions)
    discounts = ["0", "0", "1/2", "1/4", "9/10"] if degenerate else ["1/2", "1/3", "9/10"]
    gamma = Fraction(random.choice(discounts))
    c = Fraction(random.choice(discounts if degenerate else ["2/7", "5/7"]))

    def number():
        return Fraction(random.choice([0, 0, 1, -1, 3] if degenerate else [0, 1, -1, 2, -3, 5]))

    def shares(count, least):
        weights = [random.randint(least, 3) for _ in range(count)]
        weights[random.randrange(count)] += 1
        return [Fraction(weight, sum(weights)) for weight in weights]

    def model():
        def outcomes():
            chances = shares(random.randint(1, 2), 1)
            return [(p, random.randrange(states), number(), random.random() < 0.2) for p in chances]

        rows = [[outcomes() if a in row else [] for a in range(actions)] for row in offered]
        return mv.MDP.from_outcomes(rows, gamma, initial, exact=True)

    def policy(name):
        table = np.full((states, actions), Fraction(0))
        for s, row in enumerate(offered):
            for a, p in zip(row, shares(len(row), int(name in positive)), strict=True):
                table[s, a] = p * Jet(1, number(), number()) if moving and name == "pi" else p
        return table

    def function(*shape):
        return np.array([number() for _ in range(np.prod(shape))]).reshape(shape)

    initial = shares(states, 0)
    free = {"y": number(), "c": c, "f": function(states + 1), "q": function(states + 1, actions)}
    lam = Fraction(random.choice(["0", "1", "7", "1/9"] if degenerate else ["2", "1/3"]))
    return Setting({"": model(), "m": model()}, {x: policy(x) for x in ("pi", "b", "d")}, lam, free)


# What can be written at each level: a number, a state, a pair, a step. {n} is any text of level n
# or less, {i} an index, and {c} a discount. Shapes that the rules act on are listed on their own.
LEAVES = [
    ["J{i}", "nu2{i}", "eta{i}", "sigma2{i}", "gamma", "lam", "Rmax", "y", "c", "2", "1/3"],
    ["V{i}", "V{i}", "M{i}", "W{i}", "Vlam{i}", "var{i}", "f", "f"],
    ["Q{i}", "A{i}", "X{i}", "Qlam{i}", "Alam{i}", "q", "q", "pi", "pi[b]", "psi", "(pi[b]/pi)"],
    ["R", "R", "next(f)", "next(V{i})"],
]
SHAPES = [
    ["mean{i}({3})", "mean{i}({3}{c})", "start({1})", "mean{i}(next({1}){c})"],
    [
        *("E{i}({3})", "value{i}({3}{c})", "sum_a({2})", "value{i}(next({1}){c})"),
        *(
            "E{i}(next(value{i}({3}{c})))",
            "value{i}(value{i}({3}{c}){c})",
            "E(next({1}))",
            "E(psi*{1})",
            "value{i}(E{i}(next(f)){c})",
            "value(1/(1 + (next(f) - f)**2))",
        ),
    ],
    ["P({3})", "({2}*grad(pi))", "P[@m]({3})", "P(next({1})*{3})"],
    ["next({1})"],
]
SMOOTH = [
    "({n} + {n})",
    "({n} - {n})",
    "({n}*{n})",
    "({n})**2",
    "grad({n})",
    "({n}/(1 + ({n})**2))",
]


def random_text(random, level, depth, arithmetic=SMOOTH, is_outermost=True):
    """Well typed, at this level or below. Two derivatives at most, and none of an abs()."""
    level = random.choice([level, level, random.randint(0, level)])
    shapes = SHAPES[level] if random.random() < 0.6 else arithmetic
    template = random.choice(shapes if depth and random.random() < 0.9 else LEAVES[level])
    indices = ["", "", "", "[b]", "[b]", "[d]", "[@m]", "[@m]", "[b@m]"]
    usual = random.choice(indices)
    if depth > 1 and is_outermost and random.random() < 0.3:
        template = random.choice(["grad({n})", "grad({n})", "grad(grad({n}))"])
    first, *pieces = template.split("{")
    for piece in pieces:
        hole, rest = piece.split("}")
        if hole == "i":
            filling = usual if random.random() < 0.6 else random.choice(indices)
        elif hole == "c":
            filling = random.choice(
                ["", "", ", c", ", c", ", gamma**2", ", gamma*c", ", 0", ", 1/5"]
            )
        else:
            filling = random_text(
                random, level if hole == "n" else int(hole), depth - 1, arithmetic, False
            )
        first += filling + rest
    is_allowed = first.count("grad") + ("psi" in first) <= 2 and not (
        "grad" in first and "abs" in first
    )
    return first if is_allowed else random_text(random, level, depth, arithmetic, is_outermost)
