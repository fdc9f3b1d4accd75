"""Test impact analysis: which tests a change can reach, and which of the others the main branch vouches for."""
