"""What is known of ML Drift without running it."""
