"""Stored files as a model takes them: pictures, PDFs and text."""
