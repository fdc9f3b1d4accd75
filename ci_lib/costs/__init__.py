"""The history of builds: how long each file took to compile on the main branch, and how large each package was."""
