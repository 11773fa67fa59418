"""A test that is passed over fails the run."""

import pytest

from tests import conftest

pytest_plugins = ["pytester"]


@pytest.mark.parametrize(
    "source",
    [
        "def test_it(): pytest.skip()",
        "@pytest.mark.skipif(True, reason='')\ndef test_it(): pass",
        "@pytest.mark.xfail\ndef test_it(): assert False",
        "pytest.importorskip('no_such_module')",
    ],
)
def test_the_run_fails(pytester, source):
    pytester.makepyfile(test_other="def test_other(): pass", test_it=f"import pytest\n{source}")
    result = pytester.runpytest_inprocess("--disable-plugin-autoload", plugins=[conftest])
    assert result.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert "may be skipped" in result.stdout.str()
