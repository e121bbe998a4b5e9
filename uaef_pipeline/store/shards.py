"""Immutable zstd Parquet objects, named by the hash of their bytes and checked on every read."""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from uaef_pipeline.model.errors import UserError
from uaef_pipeline.model.run import Shard
from uaef_pipeline.store.documents import FORMAT_VERSION, refuse_newer_format
from uaef_pipeline.store.objects import Objects

_FORMAT_KEY = b"uaef_format"


def shard_key(shard: Shard) -> str:
    return f"shards/{shard.sha256[:2]}/{shard.sha256}.parquet"


class Shards:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    def write(self, table: pa.Table) -> Shard:
        sink = pa.BufferOutputStream()
        stamped = table.replace_schema_metadata({_FORMAT_KEY: str(FORMAT_VERSION)})
        pq.write_table(stamped, sink, compression="zstd", compression_level=1, write_statistics=False)
        content = sink.getvalue().to_pybytes()
        shard = Shard(sha256=hashlib.sha256(content).hexdigest(), rows=table.num_rows, size=len(content))
        self._objects.put_if_absent(shard_key(shard), content)
        return shard

    def read(self, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
        place, content = self._objects.location(shard_key(shard)), self._objects.get(shard_key(shard))
        if content is None or hashlib.sha256(content).hexdigest() != shard.sha256:
            fault = "is missing" if content is None else "does not match its hash"
            raise UserError(f"The shard {place} {fault}, so it was not used. `uaef verify` lists what is affected.")
        file = pq.ParquetFile(pa.BufferReader(content))
        refuse_newer_format(int(file.metadata.metadata[_FORMAT_KEY]), place)
        return file.read(columns, use_threads=False)

    def exists(self, shard: Shard) -> bool:
        return self._objects.exists(shard_key(shard))
