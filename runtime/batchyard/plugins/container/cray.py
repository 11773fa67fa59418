from batchyard.plugins.container.interface import Unavailable
from batchyard.plugins.container.process import Process


class Cray(Process):
    def prepare(self) -> str:
        raise Unavailable("it is not written yet")
