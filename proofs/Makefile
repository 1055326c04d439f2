.PHONY: check

check:
	sh check.sh
