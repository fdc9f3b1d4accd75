"""Each revision has one file. MySQL cannot roll a change of tables back, so each step must be safe to repeat."""
