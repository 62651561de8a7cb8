"""What a run leaves: its folder, its record, and that record in words and figures."""
