"""Exporting a certificate to Coq, and running Coq on it."""
