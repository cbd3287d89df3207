"""Reading a chain through nodes that fail, throttle and leave things out."""
