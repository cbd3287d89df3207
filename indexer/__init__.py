"""Chain to Postgres: RPC, decoding, one module per protocol, and all that a sync step writes."""
