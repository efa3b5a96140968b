"""Scores model versions side by side on the unassisted labels, and says where one is wrong."""
