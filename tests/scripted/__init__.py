"""A made-up chain behind a node that misbehaves on request, for faults and volume."""
