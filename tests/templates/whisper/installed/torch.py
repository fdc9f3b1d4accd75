"""A stand-in for PyTorch, which the template only imports."""
