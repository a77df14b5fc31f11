"""The structure of each likelihood term: what is scored, tested, held out and simulated."""
