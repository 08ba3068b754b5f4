"""The real controller among seeded faults, on a virtual clock. See docs/reliability.md.

run, scenario, features            one seed and its Experiments
faults, events                     its faults, and what users do
api_server, connection, clock      what the controller runs on
kubelet, job_controller, trainer   what runs its jobs
services, store                    the suggestion service and the DB manager; trials' files
invariants, ground_truth           what must hold, and what the trainers really did
endings, borrowing                 the invariants of ends and reopenings, and of warm starts
pausing                            trials that are paused: their verdicts and invariants
repeats                            a noisy objective: its repeats, seeds and estimate
space, ranking                     a space's points; the best results and the front
objects, trace                     read objects; print the record of a run
"""
