"""Find and replace personal data, with no project."""

from uaef_pipeline import PIIDetector

detector = PIIDetector(patterns={"MEMBER_ID": r"MB-\d{6}"}, allow=["help@shop.example"])
text = "Ingrid Halvorsen (MB-204817, ingrid@example.com) wrote to help@shop.example about order 4820193756."

for finding in detector.detect(text):
    print(finding.type, text[finding.start : finding.end])

# Values that are passed together share what is found: the name's words get the same pseudonyms in both.
print(detector.redact({"question": text, "arguments": {"user_id": "ingrid_halvorsen_77"}}))
