"""Debs and outputs, and how they pass from one stage to the next."""
