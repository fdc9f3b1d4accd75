"""A stand-in for the graph optimiser, which the tools import by its bare name."""

FUSIONS = "fused attention"
