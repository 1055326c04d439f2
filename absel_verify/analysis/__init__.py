"""Component types, verdicts and values. docs/verdicts.md explains the steps."""
