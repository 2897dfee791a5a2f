"""What glfuse knows of ML Drift without running it."""
