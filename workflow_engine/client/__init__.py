"""Engine and Run: what every front door calls."""
