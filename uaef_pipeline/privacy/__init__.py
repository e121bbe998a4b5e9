"""Finding personal data and replacing it with keyed pseudonyms."""

from uaef_pipeline.privacy.scrubber import Scrubber, prepare_scrubbing, pseudonyms_of, scrub_policy

__all__ = ["Scrubber", "prepare_scrubbing", "pseudonyms_of", "scrub_policy"]
