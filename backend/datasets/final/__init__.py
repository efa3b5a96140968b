"""What a team's work ends in: the table with one label per task, its card, and figures for the corpus."""
