"""The sidecar that reads a trainer's metrics and sends them to the DB manager.

An *attempt* is one start of the trainer, which the launcher (../launcher) marks in the run folder.
What is read of it goes to the DB manager in numbered *batches*.

    command, options, sidecar     start up, follow the attempts, write the termination message
    attempts, log_segments        what the launcher wrote
    batch_reader                  cuts what one of these finds into batches:
        printed_metrics           the trainer's output, parsed by `text`
        metrics_file              a file, parsed by `text` or `json_lines`
        events                    TensorFlow's event files
        prometheus, scrape_file   an HTTP endpoint
    uploader, sender, connection  upload the batches, through outages and refusals
    bookmarks                     where a restarted sidecar resumes
    every_metric                  the names in an output, for commands that are given none

Internal: its modules may change in any release.
"""
