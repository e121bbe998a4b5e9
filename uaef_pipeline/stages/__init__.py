"""One plain function a stage: manifests and shards in, manifests and shards out. What exists is reused."""
