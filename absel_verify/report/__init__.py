"""Turning result documents into text: terminal, Markdown, HTML and JUnit XML."""
