from tests.support.evaluators import services  # noqa: F401
from tests.support.judges import judges  # noqa: F401
