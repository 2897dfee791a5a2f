"""Small models with known answers, which test a driver as well as glfuse. Not a public API."""
