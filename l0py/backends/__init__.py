"""Private: the narrow interface that the core drives, and its implementations."""
