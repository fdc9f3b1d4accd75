"""The migrations of the history of builds."""
