"""What the agent shares with the rest of the package. It is loaded under both names, so imports are relative."""
