"""The BatchJob controller."""

from batchyard_operator.context import Operator
from batchyard_operator.schema import Kind

KINDS: tuple[Kind, ...] = ()


def register(operator: Operator) -> None:
    pass
