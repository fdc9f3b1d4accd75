"""What happens before and after the stages of any run, on this machine or on Jenkins."""
