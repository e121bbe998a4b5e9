# This one runs once uaef.yaml names a judge.
dimension: style
description: Whether the user is told what happens next.
needs: [answer]
question: Does the answer tell the user what happens next, and when?
levels:
  - It does not say what happens next.
  - It says what happens next, but not when.
  - It says what happens next and when, or nothing is left to happen.
