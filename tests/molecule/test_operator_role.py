"""The role that installs the operator's chart, against a real API server."""

import pytest

from tests.molecule.hosts import Control

pytestmark = [pytest.mark.molecule, pytest.mark.timeout(600)]


def test_the_chart_converges_is_idempotent_verifies_and_follows_its_values(start):
    control = start(Control, "operator", "kube-rig")
    control.up("--no-node")
    assert "changed=1" in control.play("operator", "--check")
    assert control.run("helm", "list", "--all-namespaces", "--short") == ""
    control.molecule()
    control.play("operator", operator_image="registry.example/batchyard:2")
    assert "batchyard:2" in control.run("kubectl", "get", "deployments", "--all-namespaces", "-o", "wide")
