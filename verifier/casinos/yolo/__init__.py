"""YOLO Games, and any contract that has the same games under other names."""
