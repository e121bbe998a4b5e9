dimension: response_quality
description: How much of the reference the answer covers.
scope: turn
needs: [reference]
question: >-
  How many of the reference's points does the final answer convey, in any wording? Length earns nothing.
levels:
  - None of them.
  - A few, but not the main one.
  - The main one, but another important point is missing.
  - All but a minor one.
  - All of them.
