"""Publishes the packages of a run: whether it may, with what provenance, and the act itself."""
