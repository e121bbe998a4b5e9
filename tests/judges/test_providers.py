import json

import botocore.session
import pytest
from botocore.validate import validate_parameters

from tests.support.judges import QUOTE, Http, verdict
from tests.support.traces import chat
from uaef_pipeline import UserError, batch_evaluate

CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
TRACES = [chat("When?", QUOTE), chat("And when?", QUOTE)]


@pytest.fixture
def run_on(workspace, judges):
    def run(model):
        workspace.settings(judge=judges.judge_settings | {"model": model, "base_url": judges.url, "concurrency": 1})
        return batch_evaluate(TRACES, metrics=["answer_relevance"])

    return run


def aws_error(status, code, message):
    return Http(status, {"message": message}, (("x-amzn-ErrorType", code),))


def check_converse(request):
    converse = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    validate_parameters({"modelId": CLAUDE, **request}, converse.input_shape)


def test_bedrock_requests_fit_the_service_model_and_are_priced(run_on, judges):
    batch = run_on(f"bedrock:{CLAUDE}")
    request = judges.judged[0]
    check_converse(request)
    assert (request["inferenceConfig"], QUOTE in json.dumps(request["system"])) == ({"maxTokens": 2048}, False)
    assert judges.headers[0]["Authorization"].startswith("AWS4-HMAC-SHA256")
    assert (batch.overall_score, batch.judging.input_tokens, batch.judging.output_tokens) == (1, 200, 40)
    assert batch.judging.cost_usd == pytest.approx((200 * 1.1 + 40 * 5.5) / 1e6)


def test_a_model_that_refuses_a_form_is_asked_another_way_from_then_on(run_on, judges):
    def judge(text):
        refused = judges.judged[-1].keys() & {"toolConfig", "outputConfig"}
        return aws_error(400, "ValidationException", f"{refused} is not supported") if refused else verdict(5)

    judges.judge = judge
    assert run_on(f"bedrock:{CLAUDE}").metrics["answer_relevance"].scored == 2
    assert not judges.judged[-1].keys() & {"toolConfig", "outputConfig"}
    assert any("outputConfig" in request for request in judges.judged)
    for request in judges.judged:
        check_converse(request)


@pytest.mark.parametrize("model", ["meta.llama3-3-70b-instruct-v1:0", "amazon.nova-pro-v1:0", "mistral.unheard-of"])
def test_other_bedrock_models_are_asked_in_a_form_that_they_have(run_on, judges, model):
    assert run_on(f"bedrock:{model}").overall_score == 1
    check_converse(judges.judged[-1])


def test_bedrock_throttling_is_retried(run_on, judges):
    replies = [verdict(5), verdict(5), aws_error(429, "ThrottlingException", "Too many tokens")]
    judges.judge = lambda text: replies.pop()
    assert (run_on(f"bedrock:{CLAUDE}").overall_score, len(judges.judged)) == (1, 3)


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (aws_error(403, "AccessDeniedException", "No access to the model"), "Check the key or credentials"),
        (aws_error(400, "ValidationException", "The provided model identifier is invalid."), "Check `model`"),
    ],
)
def test_bedrock_set_up_faults_stop_the_run(run_on, judges, error, fix):
    judges.judge = lambda text: error
    with pytest.raises(UserError, match=fix):
        run_on(f"bedrock:{CLAUDE}")


def test_anthropic(run_on, judges):
    judges.judge = lambda text: verdict(4)
    assert run_on("anthropic:claude-haiku-4-5").overall_score == 0.75
    request = judges.judged[0]
    assert ("Levels:" in json.dumps(request["system"]), "temperature" in request) == (True, False)


def test_a_compatible_server_without_json_schemas_or_tools_still_judges(run_on, judges):
    def judge(text):
        refused = judges.judged[-1].keys() & {"response_format", "tools"}
        return Http(400, {"error": {"message": f"unknown field {refused}"}}) if refused else verdict(5)

    judges.judge = judge
    assert run_on("openai:plain").overall_score == 1


def test_a_reply_that_was_cut_off_is_not_believed_even_if_it_parses(run_on, judges):
    choice = {"index": 0, "message": {"role": "assistant", "content": verdict(5)}, "finish_reason": "length"}
    reply = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    judges.judge = lambda text: Http(200, reply)
    assert "judge.max_tokens" in run_on("openai:m").metrics["answer_relevance"].unscored_reason


def test_a_page_that_is_no_completion_is_an_error(run_on, judges):
    judges.judge = lambda text: Http(200, {"status": "Please sign in"})
    assert run_on("openai:m").metrics["answer_relevance"].errors == 2


def test_bedrock_finds_its_region_in_aws_region(run_on, judges, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    assert run_on(f"bedrock:{CLAUDE}").overall_score == 1
    assert "/eu-west-3/bedrock/" in judges.headers[0]["Authorization"]
