# Tests in an emulated guest; see docs/kernels.md.
KERNEL ?= stock
PKG ?= ./bpf ./tests/integration
GUEST = tests/vm/run -b -t 3600 -k $(KERNEL) $(if $(LSM),-l $(LSM))

# These need two processors at once.
VM_RACES := Swap|Fooled
VM_KERNEL := Events|Fexit|LSM|Compulsory|Floods|Blocking|Containment|Outage(LeavesARun|KeepsPrograms|GivesBack)
VM_WORK := Line|Git[^C]|GitConfig|GitCannot|Files|CallsCarriedOut|FilteredSystemCalls|RunExits|EveryProcessEnds|HostLimits
VM_CI := ^Test(Events|LSMIsWhatRefuses|LSMAgrees|LSMHoldsAList|Compulsory|ContainmentOf(Denied|Tools|Sockets))

.PHONY: test-vm test-vm-ci test-swaps
test-vm:
ifdef RUN
	$(GUEST) -v -r '$(value RUN)' $(PKG)
else
	$(GUEST) -r '^Test($(VM_KERNEL)|$(VM_WORK))' -s '$(VM_RACES)|TwentyThousand' $(PKG)
	$(GUEST) -p -r '$(VM_RACES)' $(PKG)
endif

test-vm-ci:
	$(GUEST) -r '$(VM_CI)' -s '$(VM_RACES)' $(PKG) -- -test.short

# The races at full length: here, and then under BPF LSM.
test-swaps:
	$(GO) test -trimpath -count 1 -v -run Swapping ./tests/integration -swaps 100000
	$(GUEST) -p -v -r Swapping/bpf-lsm ./tests/integration -- -swaps 100000
