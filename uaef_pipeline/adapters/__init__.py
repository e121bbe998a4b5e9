"""Native traces in, `AgentTrace` out."""

from uaef_pipeline.adapters.files import describe_file, find_sources
from uaef_pipeline.adapters.objects import read_object, read_reply
from uaef_pipeline.adapters.pieces import Piece
from uaef_pipeline.adapters.splitting import Surveyor, reader_fingerprint, split_sources

__all__ = [
    "Piece",
    "Surveyor",
    "describe_file",
    "find_sources",
    "read_object",
    "read_reply",
    "reader_fingerprint",
    "split_sources",
]
