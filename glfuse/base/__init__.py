"""Errors, files, text and progress: nothing about models."""
