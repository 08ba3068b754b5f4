"""Benchmarks of conditions, several objectives, a warm start and `asha`, against their targets."""
