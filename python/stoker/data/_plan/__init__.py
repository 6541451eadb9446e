"""What a pipeline is before it runs: its steps, what they hold, and the form that the extension takes."""
