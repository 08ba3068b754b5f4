"""What an administrator runs: the services, `katib doctor` and `katib migrate`."""
