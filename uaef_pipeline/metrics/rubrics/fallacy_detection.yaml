dimension: reasoning
description: Whether the agent's arguments are free of fallacies; 1 means none was found.
scope: turn
sees: [results, reasoning]
question: >-
  Does the agent's own argument rely on a fallacy, such as circular reasoning, a false choice, a hasty generalisation,
  or taking sequence for cause? Name any that you find.
levels:
  - The conclusion rests wholly on fallacies.
  - A fallacy carries an important part of the conclusion.
  - There is a clear fallacy, but the conclusion stands without it.
  - One claim is a little stronger than its grounds.
  - There is no fallacy, or no argument is made.
