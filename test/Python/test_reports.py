"""The kinds of trouble that users report: right results, within the limits on memory."""

import pytest

import fuse_mlir
from cases.check import check
from cases.reports import REPORTS

# The cases that need an operator which the importer does not have.
UNSUPPORTED = {
    "four_bit_weights": "com.microsoft.MatMulNBits",
}


@pytest.mark.parametrize("offload", ["auto", "none", "all"])
@pytest.mark.parametrize("name", [name for name in REPORTS if name not in UNSUPPORTED])
def test_report(name, offload):
    check(REPORTS[name](), offload=offload)


@pytest.mark.parametrize(("name", "operator"), UNSUPPORTED.items())
def test_unsupported_operator_is_named(name, operator):
    with pytest.raises(fuse_mlir.Error, match=rf"(?s)unsupported operators:.*  {operator}: 1 node"):
        fuse_mlir.compile(REPORTS[name]().model())
