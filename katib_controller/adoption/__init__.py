"""Takes over the Trials that began under Katib."""
