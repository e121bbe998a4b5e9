import pytest

from tests.support.judges import QUOTE, Http, by_mark, marked, verdict
from tests.support.traces import call, chat
from uaef_pipeline import UserError, batch_evaluate, evaluate
from uaef_pipeline.cli.judging_view import print_judging
from uaef_pipeline.judges.decisions import Question, read_decision
from uaef_pipeline.judges.errors import JudgeError
from uaef_pipeline.metrics.rubric import built_in_rubric

THREE = ["groundedness", "helpfulness", "goal_completion"]


@pytest.fixture
def cascade(judges, workspace):
    def set_up(judge=(), **settings):
        decision_model = judges.decision_settings | {"audit_share": 0} | settings
        workspace.settings(judge=judges.judge_settings | dict(judge), decision_model=decision_model)

    return set_up


def decision(name, answer):
    return read_decision(Question.of(built_in_rubric(name)), answer)


@pytest.mark.parametrize(
    ("name", "answer", "score", "confidence"),
    [
        ("groundedness", {"noul": 0.2}, 0.2, 0.8),
        ("helpfulness", {"confidence": 0.2, "probabilities": {"0": 0.1, "1": 0.2, "2": 0.3, "3": 0.4}}, 2 / 3, 0.4),
        ("goal_completion", {"probabilities": {"done": 0.7, "partly": 0.2, "failed": 0.1}}, 0.8, 0.7),
        ("goal_completion", {"probabilities": {"done": 1.0, "partly": 0.0001}}, 0.99995, 1),
    ],
)
def test_each_kind_of_answer_becomes_a_score(name, answer, score, confidence):
    found = decision(name, answer)
    assert (found.score, found.confidence) == pytest.approx((score, confidence))


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("groundedness", None),
        ("groundedness", {"noul": 1.5}),
        ("groundedness", {"noul": True}),
        ("groundedness", {"noul": float("nan")}),
        ("groundedness", {"probabilities": {"0": 1}}),
        ("helpfulness", {"probabilities": {"4": 1}}),
        ("goal_completion", {"probabilities": {"done": 0.3}}),
    ],
)
def test_an_unsound_answer_is_no_score(name, answer):
    with pytest.raises(JudgeError):
        decision(name, answer)


def test_questions_share_a_request_but_are_cached_apart(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)
    score = evaluate(marked("a")[0], metrics=["groundedness"]).scores["groundedness"]
    assert (score.judge_model, score.details["probabilities"]) == ("scripted-1.0.3", {"no": 0.03, "yes": 0.97})
    evaluate(marked("a")[0], metrics=THREE)
    asked = [sorted(one["type"] for one in request["questions"].values()) for request in judges.decided]
    assert asked == [["noul"], ["choice", "score"]]
    assert judges.decided[0]["state"].startswith("<turn>\n<answer>Note a")


def test_a_missing_answer_costs_only_its_score_and_is_not_cached(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)

    def answers_only_noul(state):
        questions = judges.decided[-1]["questions"].items()
        return Http(200, {"model": "m", "answers": {n: {"noul": 0.9} for n, q in questions if q["type"] == "noul"}})

    judges.decide = answers_only_noul
    assert [one.score for one in evaluate(marked("a")[0], metrics=THREE).scores.values()] == [0.9, None, None]
    judges.decide = lambda state: 1.0
    assert [one.score for one in evaluate(marked("a")[0], metrics=THREE).scores.values()] == [0.9, 1, 1]


def test_any_rubric_can_be_sent_to_the_decision_model(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)
    with pytest.raises(UserError, match="safety_score needs a judge"):
        evaluate(marked("a")[0], metrics=["safety_score"])
    workspace.settings(decision_model=judges.decision_settings, metric_options={"safety_score": {"judge": "decision"}})
    result = evaluate(marked("a")[0], metrics=["safety_score"])
    assert (result.scores["safety_score"].score, result.specs["safety_score"].kind) == (0.97, "decision")


LONG = chat("When?", QUOTE, [call("dump")], "row " * 1500)


def test_a_state_that_the_server_refuses_is_shortened_and_marked(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)
    refusal = Http(422, {"detail": "prompt of 3500 tokens exceeds the context window of 3072 tokens"})
    judges.decide = lambda state: refusal if len(state) > 4000 else 0.9
    score = evaluate(LONG, metrics=["groundedness"]).scores["groundedness"]
    assert (score.score, "shortened" in score.reason) == (0.9, True)


def test_a_state_that_the_server_cuts_in_silence_is_shortened_and_marked(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)
    judges.health = {"max_length": 4000, "prefix_cache": True}

    def decide(state):
        answer, usage = {"noul": 0.1 if len(state) > 4000 else 0.9}, {"input_tokens": min(len(state), 4000)}
        return Http(200, {"model": "m", "answers": {"q0": answer}, "usage": usage})

    judges.decide = decide
    score = evaluate(LONG, metrics=["groundedness"]).scores["groundedness"]
    assert (score.score, "shortened" in score.reason) == (0.9, True)


def test_doubt_low_scores_and_failures_go_to_the_judge(cascade, judges):
    cascade(escalate_below_score=0.5)
    chances = {"k_yes": 0.97, "k_no": 0.02, "k_unsure": 0.6, "k_down": 500}
    judges.decide, judges.judge = by_mark(chances), lambda text: verdict(1)
    scores = [one.scores["groundedness"] for one in batch_evaluate(marked(*chances), metrics=["groundedness"])]
    found = [(one.score, one.details["escalated"], one.judge_model) for one in scores]
    judged = [(0, reason, "openai:scripted") for reason in ("score", "confidence", "error")]
    assert found == [(0.97, None, "scripted-1.0.3"), *judged]
    assert scores[2].details["decision_score"] == 0.6


def test_the_audit_takes_its_share_and_the_same_answers_each_time(cascade, judges):
    cascade(audit_share=0.25)
    judges.judge = lambda text: verdict(2)
    traces = marked(*map(str, range(80)))
    first, second = (batch_evaluate(traces, metrics=["groundedness"]).judging for _ in range(2))
    assert 10 <= first.cascade.by_reason["audit"] <= 30
    assert (second.calls, second.cascade, first.cascade.audit_agreement) == (0, first.cascade, 1)


def test_a_run_reports_escalation_agreement_and_saving_even_from_cached_scores(cascade, judges, workspace, capsys):
    cascade(judge={"price": {"input": 0, "output": 100}}, price={"input": 10})
    chances = {"k_a": 0.99, "k_b": 0.99, "k_agrees": 0.4, "k_differs": 0.6}
    judges.decide = lambda state: chances[state.split()[2].rstrip(":")]
    judges.judge = lambda text: verdict(1)
    path = workspace.traces("in.jsonl", marked(*chances))
    first, second = (workspace.publish(version, path, metrics=["groundedness"]) for version in ("v1", "v2"))
    assert (second.judging["calls"], second.judging["cascade"]) == (0, first.judging["cascade"])
    assert first.judging["cascade"]["saved_usd"] == pytest.approx((2 * 120 * 100 - 4 * 90 * 10) / 1e6)
    print_judging(second)
    assert capsys.readouterr().out.splitlines()[1] == (
        "Cascade: 50% of 4 answers went to the judge (confidence 2); the two agreed on 50%; "
        "2 judge calls saved, about $0.0204 net."
    )


def test_moving_a_threshold_changes_the_metric_but_pays_only_for_new_escalations(cascade, judges):
    judges.decide, judges.judge, fingerprints = lambda state: 0.8, lambda text: verdict(2), set()
    for confidence in (0.7, 0.9):
        cascade(escalate_below_confidence=confidence)
        fingerprints.add(evaluate(marked("a")[0], metrics=["groundedness"]).specs["groundedness"].fingerprint)
    assert (len(fingerprints), len(judges.decided), len(judges.judged)) == (2, 1, 1)


def test_a_reason_numbers_the_levels_as_the_rubric_does(judges, workspace):
    workspace.settings(decision_model=judges.decision_settings)
    reason = evaluate(marked("a")[0], metrics=["helpfulness"]).scores["helpfulness"].reason
    assert reason == "P(level 1) = 0.03, P(level 2) = 0.00, P(level 3) = 0.00, P(level 4) = 0.97"
