"""Makes a plan from a pipeline and the context of one build. Nothing here does I/O."""
