"""A derivation as text: chains of steps, with `free` and `let` lines and # comments among them."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.symbolic import names
from mvexact.symbolic.grammar import Parser, Token, declare, known_names, placed, tokens_of
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import RELATIONS, Claim, Term

MAX_STEPS = 100
MAX_CHARACTERS = 50_000

_INFIX = *RELATIONS, "+", "*", "/", "**", "^", ","


class Step(NamedTuple):
    """One relation of a chain. All of a chain's steps have the scope of the whole chain."""

    claim: Claim
    scope: Scope
    line: str | None = None


def read_steps(text: str, free: str) -> list[Step]:
    if len(text) > MAX_CHARACTERS:
        raise LimitExceeded(
            f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Split it up."
        )
    statements = list(_statements(text))
    known = known_names(chain.from_iterable(statements), free)
    steps: list[Step] = []
    for tokens in statements:
        parser, first = Parser(tokens, tokens[-1].line, known), tokens[0]
        if parser.take("free"):
            with placed(first):
                for term in names.free(" ".join(token.text for token in tokens[1:])):
                    declare(known, term)
        elif parser.take("let"):
            term = _definition(parser)
            with placed(first):
                declare(known, term)
        else:
            steps += _chain(parser)
            require_few(len(steps))
    if not steps:
        raise InvalidArgument(
            'the claim ends, where it needs a number or a name. Give one such as "eta <= J".'
        )
    return steps


def require_few(steps: int) -> None:
    if steps > MAX_STEPS:
        raise LimitExceeded(f"a derivation is limited to {MAX_STEPS} steps. Split it up.")


def _definition(parser: Parser) -> Term:
    name = parser.token.text
    if not re.fullmatch(names.NAME, name):
        parser.fail("the name to define")
    parser.take(parser.token.word)
    if not parser.take("=="):
        parser.fail("=, as in: let delta = R + gamma*next(V) - V")
    definition = parser.sum()
    parser.finish()
    return Term("let", content=name, definition=definition).within_limits()


def _chain(parser: Parser) -> list[Step]:
    sides, claims = [parser.sum()], list[tuple[Claim, str]]()
    while not claims or parser.token.word in RELATIONS:
        line = parser.token.line
        claim = parser.claim(sides[-1])
        claims.append((claim, line))
        sides.append(claim.right)
        require_few(len(claims))
    parser.finish()
    scope = Scope.of(sides)
    return [Step(claim, scope, None if line == "the claim" else line) for claim, line in claims]


def _statements(text: str) -> Iterator[list[Token]]:
    """The tokens of each statement. One ends at a semicolon, or at a line that starts another."""
    lines = re.split(r"\r\n?|\n", text)
    statement: list[Token] = []
    for number, line in enumerate(lines, start=1):
        place = f"line {number}" if "\n" in text.strip() or "\r" in text.strip() else "the claim"
        tokens = tokens_of(line.partition("#")[0], place)
        if statement and tokens and _starts_another(statement, tokens):
            yield statement
            statement = []
        for token in tokens:
            if token.word != ";":
                statement.append(token)
            elif statement:
                yield statement
                statement = []
    if statement:
        yield statement


def _starts_another(statement: list[Token], line: list[Token]) -> bool:
    if statement[0].word == "free" or line[0].word in ("free", "let"):
        return True
    if statement[-1].word in (*_INFIX, "-", "(") or line[0].word in (*_INFIX, ")"):
        return False
    words = [token.word for token in statement]
    is_whole = words.count("(") <= words.count(")") and not RELATIONS.keys().isdisjoint(words)
    if line[0].word != "-":
        return is_whole
    has_relation = any(token.word in RELATIONS for token in line)
    return is_whole and has_relation and line[0].column <= statement[0].column
