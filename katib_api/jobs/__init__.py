"""The kinds of job, and the templates that trials are made from.

registry            every kind that pykatib knows: start here to add one
job_kind            what the registry says of a kind: its pod templates and end conditions
training/           the kinds that pykatib operates, a module each
gpus                how many GPUs a job asks for
template            fills an Experiment's template with one trial's values
config_files        mounts a trial's copies of the trainer's config files
shell_commands      commands that are written for a shell
escaping            keeps Kubernetes from expanding $(NAME) in a command
placeholder_marks   placeholders in YAML that is not yet parsed
end_conditions      evaluates successCondition and failureCondition
shared_volumes      keeps apart trials whose metrics lie on one volume
pod_layout          the names and files that pykatib adds to a trial's pod
own_containers      pykatib's containers and pods among a user's; store_pods reach an artifact store
"""
