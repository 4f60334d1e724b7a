"""The answer to --query, which `optimize` prints in place of its usual report."""

from mvexact.arithmetic.systems import Scalar
from mvexact.cli.evaluations import collect, evaluation_fields
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import print_settings
from mvexact.cli.terminal import number, print_json, print_table
from mvexact.core.evaluation import Evaluation
from mvexact.io.prism_queries import Query


def answered_query(problem: Problem) -> Query | None:
    """The query, unless some option has made the optimum that of another question."""
    is_total = problem.timing.is_endless_sum and problem.mdp.discount == 1
    is_neutral = problem.risk_aversion == 0 and problem.max_volatility is None
    return problem.query if is_total and is_neutral else None


def report(problem: Problem, query: Query, best: Evaluation, *, as_json: bool) -> None:
    starts = problem.mdp.initial != 0

    def signed(value: Scalar) -> Scalar:
        return value if query.sign > 0 else 0 - value

    if starts.sum() == 1 or query.is_average:
        name, answers = "expected_return", {"answer": signed(best.expected_return)}
    else:
        each = [signed(value) for value in best.value[starts]]
        name, answers = "value", {"smallest_answer": min(each), "largest_answer": max(each)}
    if as_json:
        results, notes = collect(best, ["expected_return", "value"], [name])
        fields = evaluation_fields(problem, best, results, notes)
        fields["error_bound"] |= dict.fromkeys(answers, best.error_bound(name))
        print_json({"query": query.text, **answers, **fields})
    else:
        print_settings(problem, with_policy=False)
        bound = best.error_bound(name)
        print_table((key.replace("_", " "), number(x, bound=bound)) for key, x in answers.items())
