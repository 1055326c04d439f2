"""Measurements of speed, memory and error rates. Each writes its page in reports/."""
