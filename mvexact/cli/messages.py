"""The library's messages name Python's keywords. Here they come to name the options."""

import re
import shlex
from dataclasses import fields

from mvexact.cli.options import Reading, Timing
from mvexact.cli.terminal import printable

_KEYWORDS = [each.name for each in fields(Reading) + fields(Timing)]
_KEYWORDS += ["exact", "max_volatility", "tolerance", "width"]
_PHRASES = {
    "MDP.from_samples": "--samples",
    "mdp.exact()": "--exact",
    "start= or initial=": "--start",
}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE = rf"True|[\d.]*\d(?:e[+-]\d+)?|{_QUOTED}|\{{(?:{_QUOTED}|[][:, ])+\}}"
# Quoted text is the user's own. It is matched only so that nothing inside it is.
_PYTHON = re.compile(
    rf"{_QUOTED}|(?<= )(?:{'|'.join(map(re.escape, _PHRASES))}"
    rf"|(?P<keyword>{'|'.join(_KEYWORDS)})=(?P<value>{_VALUE})?)(?=[.,;]?(?: |$))"
)


def in_options(message: object) -> str:
    """`printable`, and with --columns reward=Profit for columns={'reward': 'Profit'}."""
    return printable(_PYTHON.sub(_option, str(message)))


def _option(match: re.Match[str]) -> str:
    keyword, value = match["keyword"], match["value"]
    if keyword is None:
        return _PHRASES.get(match[0], match[0])
    option = f"--{keyword.replace('_', '-')}"
    if value in (None, "True"):
        return option
    words = [shlex.quote(_unquoted(each)) for each in re.findall(_QUOTED, value)] or [value]
    if value.startswith("{"):
        return " ".join(f"{option} {words[0]}={header}" for header in words[1:])
    return f"{option} {words[0]}"


def _unquoted(text: str) -> str:
    """The text of which this is the `repr`."""
    return text[1:-1].encode("ascii", "backslashreplace").decode("unicode_escape")
