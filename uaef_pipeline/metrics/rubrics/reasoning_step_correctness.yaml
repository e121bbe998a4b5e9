dimension: reasoning
description: Whether each step is right in itself.
scope: turn
sees: [results, reasoning]
question: >-
  Is each step right in itself: calculations, inferences, readings of tool results, and the source of each tool
  argument? A right answer does not excuse a wrong step.
levels:
  - Most steps are wrong.
  - A wrong step changes the outcome.
  - A step is clearly wrong, though the outcome survives.
  - A step is imprecise, or was wrong and then corrected.
  - Every step is right.
