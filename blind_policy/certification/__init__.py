"""Every rule of a round: its states, members, draws and tests, its audit, and its certificate."""
