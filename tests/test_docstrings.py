"""`help(f)` is enough to call any public function."""

import inspect
import re

import pytest

import mvexact as mv
from tests import api_page


def public_callables():
    for title, module in [*api_page.modules().items(), ("mv.io", mv.io)]:
        for name in module.__all__:
            member = getattr(module, name)
            if inspect.isfunction(member) or name in api_page.BUILT_BY_USERS:
                yield pytest.param(member, id=f"{title}.{name}")
            for method in vars(member) if inspect.isclass(member) else ():
                found = getattr(member, method, None)
                if method[0] != "_" and (inspect.isfunction(found) or inspect.ismethod(found)):
                    yield pytest.param(found, id=f"{title}.{name}.{method}")


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    return found[1] if found else ""


@pytest.mark.parametrize("member", list(public_callables()))
def test_parameters_and_result_are_described(member):
    docstring, signature = inspect.getdoc(member) or "", inspect.signature(member)
    assert docstring and not re.search(r"^\$\w+$", docstring, re.M)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    if member is not mv.studies.Table.where:  # its keywords are the user's own columns
        assert all(each.kind is not each.VAR_KEYWORD for each in parameters)
    entries = re.findall(r"^\**(\w+(?:, \w+)*) : .+\n +\S", section(docstring, "Parameters"), re.M)
    described = [name for entry in entries for name in entry.split(", ")]
    assert sorted(described) == sorted(each.name for each in parameters)
    if not inspect.isclass(member) and signature.return_annotation not in (None, "None"):
        assert section(docstring, "Returns").strip()
