"""Select within a budget, order and lay out a prompt. Pure: the counter is passed in."""
