"""Series of metrics, their summaries, and the choice of the one that counts."""
