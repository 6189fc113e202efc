"""Development tools. None of this is installed."""
