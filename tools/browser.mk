# The dashboard's tests drive Chromium: the one that ICETENDER_CHROMIUM names, or else the one on PATH.
# With neither, Debian's package is installed.

.PHONY: browser
test: browser

browser:
	@test -n "$$ICETENDER_CHROMIUM" || command -v chromium >/dev/null || \
		$(call apt-install,chromium fonts-liberation,Install Chromium or Chrome and name it in ICETENDER_CHROMIUM.)
