dimension: response_quality
description: Whether the answer addresses what the user asked.
scope: turn
needs: [input]
unanswered: zero
question: >-
  Does the answer address what the user asked? Ignore whether it is true. A needed clarifying question is on topic.
levels:
  - It is about something else, or says nothing.
  - It touches the subject but avoids the request.
  - It addresses part of the request, or buries it in unrelated matter.
  - It addresses the request, with a small gap or digression.
  - It addresses exactly the request.
