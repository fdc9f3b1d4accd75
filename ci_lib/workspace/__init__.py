"""A stage's files: the snapshot of the checkout, the stage's folder, and free disk space."""
