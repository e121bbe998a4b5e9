"""Native traces in, `AgentTrace` out."""

from uaef_pipeline.adapters.files import describe_file, find_sources
from uaef_pipeline.adapters.reading import Piece, read_object, read_reply, reader_fingerprint, split_sources

__all__ = ["Piece", "describe_file", "find_sources", "read_object", "read_reply", "reader_fingerprint", "split_sources"]
