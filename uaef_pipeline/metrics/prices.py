"""Prices tokens from the list that ships with genai-prices. Nothing is fetched."""

from datetime import UTC, datetime
from functools import lru_cache

from uaef_pipeline.model.trace import Usage

# Some list prices depend on the date and hour. A fixed moment gives one trace one cost.
_PRICED_AT = datetime(2027, 1, 1, 12, tzinfo=UTC)


def cost_of(usage: Usage, default_model: str | None = None) -> float | None:
    """The recorded cost, else the list price, else None. A cost of 0 beside tokens means that nobody priced them."""
    tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    if usage.cost_usd or (not tokens and usage.cost_usd is not None):
        return usage.cost_usd
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    if not tokens:
        return 0.0
    model = usage.model or default_model
    listed = _listing(model) if model else None
    if listed is None:
        return None
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=min(usage.cached_input_tokens or 0, usage.input_tokens),
    )
    price = genai_prices.calc_price(counted, listed[1], provider_id=listed[0], genai_request_timestamp=_PRICED_AT)
    return float(price.total_price)


@lru_cache(maxsize=256)
def _listing(model: str) -> tuple[str, str] | None:
    """The provider and model under which the price list knows a name such as `gpt-4o` or `openai/gpt-4o`."""
    import genai_prices

    for provider, name in ((None, model), ("aws", model), (None, model.rpartition("/")[2])):
        try:
            price = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider)
        except LookupError:
            continue
        return price.provider.id, name
    return None
