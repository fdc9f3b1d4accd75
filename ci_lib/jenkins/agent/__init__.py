"""The commands that the Jenkinsfile calls on an agent: `plan`, `stage` and `report`."""
