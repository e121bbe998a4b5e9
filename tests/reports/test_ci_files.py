import re
from xml.etree import ElementTree

from hypothesis import example, given, strategies as st
from markdown_it import MarkdownIt

from tests.support.refunds import refund_runs
from tests.support.traces import rewarded
from uaef_pipeline.model.comparison import Comparison, Comparisons, MetricComparison
from uaef_pipeline.reports.junit import comparisons_junit
from uaef_pipeline.reports.markdown import comparisons_markdown, sentence

PIECES = [
    *"`|\\<>*_[]()!#@:~$&\n\r\x00\x1b\ufffe .",
    "``",
    "a",
    "<img src=x>",
    "@team",
    "http://x.io",
    "www.x.io",
    "GH-1",
]
AWKWARD = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def naming(text):
    metric = MetricComparison(
        dimension=text, verdict="regression", gating=True, blocks=True, worse=1, worse_cases=[text]
    )
    comparison = Comparison(
        **dict.fromkeys(["baseline", "candidate", "baseline_label", "candidate_label"], "v"),
        **{name: [] for name in ("lost_cases", "newly_skipped_cases", "changed_cases", "missed_floors")},
        outcome="fail",
        headline=f"v is worse: {text} fell.",
        paired=True,
        paired_cases=1,
        metrics={text: metric},
        regressions={},
        reasons=[f"{text} fell."],
        warnings=[f"See {text}"],
    )
    return Comparisons(baseline="v", outcome="fail", comparisons=[comparison])


def outcomes(workspace, *arguments, code):
    workspace.cli("compare", *arguments, "--gate", "--junit", "junit.xml", code=code)
    root = ElementTree.parse(workspace.root / "junit.xml").getroot()
    return {case.get("name"): case[0].tag for case in root.iter("testcase")}, root.attrib


def test_markdown_tells_the_outcome_the_pattern_and_the_cases(workspace):
    refund_runs(workspace)
    workspace.cli("compare", "v1/refunds", "v2/refunds", "--markdown", "summary.md")
    text = (workspace.root / "summary.md").read_text(encoding="utf-8")
    assert text.startswith("## ❌ Fail: `v2/refunds` against `v1/refunds`\n")
    assert "| `tool_call_recall` | **moderate regression** | 1.000 | 0.800 | −0.200 (−20.0%) |" in text
    assert "- `issue_refund` is given a wrong amount in 8 of 20 cases. Cases: `c0`, `c1`," in text
    assert "Refund order" not in text


def test_a_command_in_a_sentence_stays_one_piece_of_code():
    assert (
        sentence("Fell 5.2% (c1, c2). Run `uaef reevaluate a b`.") == "Fell 5.2% (c1, c2). Run `uaef reevaluate a b`."
    )


@given(AWKWARD)
@example("a\\|b")
@example("` <img src=x> ``")
def test_any_name_stays_text_in_markdown(text):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(comparisons_markdown(naming(text), {}))
    inlines = [token for block in blocks for token in block.children or []]
    assert {token.type for token in inlines} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[@#<$]|://|www\.|GH-", " ".join(token.content for token in inlines if token.type == "text"))
    kinds = [block.type for block in blocks]
    assert (kinds.count("heading_open"), kinds.count("list_item_open"), kinds.count("html_block")) == (1, 3, 0)
    cells = [blocks[index + 1].content for index, kind in enumerate(kinds) if kind == "td_open"]
    assert cells[1] == "**regression**"


@given(AWKWARD)
def test_any_name_gives_well_formed_xml(text):
    [case] = ElementTree.fromstring(comparisons_junit(naming(text)).encode()).iter("testcase")
    assert case.get("name") == re.sub("[\x00\x1b\ufffe]", "\ufffd", text)


def test_junit_fails_the_metrics_that_fail_the_gate(workspace):
    workspace.settings(metrics=["reward", "run_success"])
    workspace.publish("v1", rewarded([1] * 20))
    workspace.publish("v2", rewarded([0] * 20))
    cases, totals = outcomes(workspace, "v1/default", "v2/default", code=1)
    assert cases == {"reward": "failure", "run_success": "system-out"}
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("2", "1", "0")


def test_junit_is_never_green_when_the_gate_is_not(workspace):
    workspace.settings(metrics=["reward"])
    for version, rewards in {"v1": [1, 1, 1, 0], "doubtful": [1, 1, 0, 0], "partial": [1, 1, 1]}.items():
        workspace.publish(version, rewarded(rewards))
    assert outcomes(workspace, "v1/default", "doubtful/default", code=3)[0] == {"reward": "error"}
    assert outcomes(workspace, "v1/default", "partial/default", code=3)[0] == {"reward": "system-out", "gate": "error"}
    workspace.settings(metrics=["reward"], thresholds={"reward": 0.9, "recorded": 0.9})
    assert outcomes(workspace, "v1/default", "v1/default", code=1)[0] == {"reward": "failure", "recorded": "failure"}
