"""Spans, observations and runs: their envelopes, their conventions, and the one builder of turns from them."""
