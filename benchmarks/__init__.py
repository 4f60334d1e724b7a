"""Each workload beside its peer. A module's `comparisons()` yields its rows."""
