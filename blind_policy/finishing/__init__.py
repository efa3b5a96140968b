"""From labels to a dataset: each task's one label, the corpus's class shares, and mending anchored labels."""
