"""The old place of `write_certificates`."""

from absel_verify.analysis.certifying.writing import write_certificates as write_certificates
