"""LLM judges, decision models and the cascade. An LLM SDK is imported only when a request must be sent."""
