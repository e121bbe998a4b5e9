import genai_prices
from hypothesis import given, strategies as st

from uaef_pipeline.metrics.performance import cost_efficiency
from uaef_pipeline.metrics.prices import _PRICED_AT, cost_of
from uaef_pipeline.model.trace import Usage

counts = st.integers(1, 400_000) | st.sampled_from([128_000, 128_001, 199_999, 200_000, 200_001, 200_002])


# A flat price, two that rise with the prompt's length, and one with a fee for each request.
@given(st.sampled_from(["gpt-4o", "gemini-1.5-pro", "claude-sonnet-4-5", "perplexity/sonar"]), counts, counts, counts)
def test_rates_give_the_price_lists_own_cost(model, taken, given, cached):
    provider, _, name = model.rpartition("/")
    counted = genai_prices.Usage(input_tokens=taken, output_tokens=given, cache_read_tokens=min(cached, taken))
    listed = genai_prices.calc_price(counted, name, provider_id=provider or None, genai_request_timestamp=_PRICED_AT)
    usage = Usage(model=model, input_tokens=taken, output_tokens=given, cached_input_tokens=cached)
    assert cost_of(usage) == float(listed.total_price)


def test_scores_under_another_price_list_have_another_version():
    assert cost_efficiency.spec.version.endswith(f"+{genai_prices.__version__}")
