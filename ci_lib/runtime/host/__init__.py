"""The host runtime, which runs commands directly on this machine."""
