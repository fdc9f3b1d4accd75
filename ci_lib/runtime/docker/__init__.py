"""The Docker runtime. Importing it loads the Docker SDK, which is slow."""
