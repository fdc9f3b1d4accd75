"""The places where a stage's commands run: in a container, or on the host."""
