"""Sentences and tables that several views share."""
