"""Private: checks, argument packing and lifetimes, written once for every back end."""
