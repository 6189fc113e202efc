"""Intel Level Zero for Python."""
