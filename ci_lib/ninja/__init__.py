"""Reads a Ninja build's graph, runs the build, and explains what it printed."""
