"""What each document is: its title, kind, parties, period and status."""
