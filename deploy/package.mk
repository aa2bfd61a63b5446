# `make install`, `make uninstall` and `make deb`. The top Makefile includes this.
UNIT_DIR ?= $(PREFIX)/lib/systemd/system
ZSH_DIR ?= $(PREFIX)/share/zsh/site-functions

PROGRAM_PATH = $(DESTDIR)$(PREFIX)/bin/pybpfprof
MAN_PATH = $(DESTDIR)$(PREFIX)/share/man/man1/pybpfprof.1
BASH_PATH = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/pybpfprof
ZSH_PATH = $(DESTDIR)$(ZSH_DIR)/_pybpfprof
UNIT_PATH = $(DESTDIR)$(UNIT_DIR)/pybpfprof.service
FROM_HELP := $(addprefix $(BUILD)/from-help/,man bash zsh)

.PHONY: install uninstall deb

$(FROM_HELP): $(BUILD)/from-help/%: $(BUILD)/pybpfprof deploy/package/%.awk \
		deploy/package/parse.awk deploy/package/from-help
	$(call step,HELP)
	$(Q)deploy/package/from-help $* $< >$@

install:
	$(Q)$(AS_CALLER) $(MAKE) $(SUBMAKE_FLAGS) $(FROM_HELP)
	install -D -m 755 $(BUILD)/pybpfprof '$(PROGRAM_PATH)'
	install -D -m 644 $(BUILD)/from-help/man '$(MAN_PATH)'
	install -D -m 644 $(BUILD)/from-help/bash '$(BASH_PATH)'
	install -D -m 644 $(BUILD)/from-help/zsh '$(ZSH_PATH)'
	install -D -m 644 deploy/systemd/pybpfprof.service '$(UNIT_PATH)'
	sed -i 's|^ExecStart=/usr/local|ExecStart=$(PREFIX)|' '$(UNIT_PATH)'

uninstall:
	$(RM) '$(PROGRAM_PATH)' '$(MAN_PATH)' '$(BASH_PATH)' '$(ZSH_PATH)' '$(UNIT_PATH)'

deb:
	$(Q)$(NEED) build deb
	$(Q)$(RM) -r $(BUILD)/deb
	$(Q)$(AS_CALLER) $(MAKE) -s install DESTDIR=$(BUILD)/deb/root PREFIX=/usr \
		UNIT_DIR=/lib/systemd/system ZSH_DIR=/usr/share/zsh/vendor-completions
	$(Q)$(AS_CALLER) deploy/package/make-deb $(BUILD)/deb $(VERSION)
