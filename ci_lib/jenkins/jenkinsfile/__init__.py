"""Writes the Jenkinsfile."""
