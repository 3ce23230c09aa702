"""The kinds of trouble that users report: right results, within the limits on memory."""

import pytest

from cases.check import check
from cases.reports import REPORTS


@pytest.mark.parametrize("offload", ["auto", "none", "all"])
@pytest.mark.parametrize("name", REPORTS)
def test_report(name, offload):
    check(REPORTS[name](), offload=offload)
