"""A stage's log, the secrets that must stay out of it, and the listener that follows a run."""
