"""Where results are kept: immutable objects, which are the record, and an index that can be rebuilt from them."""
