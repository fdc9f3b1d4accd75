"""The stand-in has tests of its own, which only its pipeline runs."""

collect_ignore = ["checkout"]
