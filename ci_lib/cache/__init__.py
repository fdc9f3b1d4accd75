"""What need not be built again: cache keys, source digests, reuse of stages, and compiler caches."""
