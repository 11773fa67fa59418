"""The dispatcher as a state machine: events go in, changes and instructions come out, and time is given."""
