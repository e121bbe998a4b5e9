import pytest

from tests.support.judges import judges  # noqa: F401
from uaef_pipeline import evaluate


@pytest.fixture
def judged(workspace, judges):  # noqa: F811
    """Scores one trace on one metric with the scripted LLM judge."""
    workspace.settings(judge=judges.judge_settings)
    return lambda trace, name="answer_relevance", truth=None: evaluate(trace, truth, [name]).scores[name]
