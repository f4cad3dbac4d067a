"""What this machine has: settings files, folders, programs and processes."""
