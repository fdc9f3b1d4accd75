"""One file a revision. MySQL cannot undo DDL, so each step must be safe to repeat."""
