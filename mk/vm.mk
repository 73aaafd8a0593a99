# Tests in an emulated guest; see docs/kernels.md.
KERNEL ?= stock
PKG ?= ./bpf/... ./tests/integration
VMFLAGS ?= -t 3600

.PHONY: test-vm
test-vm:
	tests/vm/run -b -k $(KERNEL) $(if $(LSM),-l $(LSM)) $(if $(RUN),-r '$(value RUN)') $(VMFLAGS) $(PKG)
