"""The chain's own terms: logs, addresses, ABIs and tokens."""
