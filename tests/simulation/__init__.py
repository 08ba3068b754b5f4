"""The real controller among seeded faults, on a virtual clock. See docs/reliability.md.

run, scenario, faults, events      one seed: its Experiments and its faults
api_server, connection, clock      what the controller runs on
kubelet, job_controller, trainer   what runs its jobs
services, store                    the suggestion service and the DB manager; trials' files
invariants, ground_truth           what must hold, and what the trainers really did
objects, trace                     read objects; print the record of a run
"""
