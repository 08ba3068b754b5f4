"""What the reconcilers run on. Of tuning, it knows only the names of some conditions.

reconciler      the base class: one pass for each key, and the status write
queue           runs those passes, with retries and timers
fair_scheduler  shares a busy controller among Experiments
events          writes Kubernetes Events, within a rate_limiter
leadership      leader election by a Lease
late_caches     caches that start on first use
parse_cache     checks an object once for each edit
waiting         waits for an asyncio event, with a timeout
"""
