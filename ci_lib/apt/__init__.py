"""Signed apt repositories, in a folder or on S3. This package knows nothing of runs and stages."""
