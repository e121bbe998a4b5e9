dimension: response_quality
description: Whether the agent's claims come from its sources; 1 means nothing was invented.
scope: turn
needs: [answer, context]
sees: [instructions]
question: >-
  Are the agent's factual claims, including what it says it did, backed by the context, tool results, instructions or
  the user's words? Courtesies and common knowledge need no source.
levels:
  - A central claim is invented or contradicts the sources.
  - Several claims have no source.
  - One claim that matters has no source.
  - Only a trivial detail has no source.
  - Every claim has a source, or it makes none.
