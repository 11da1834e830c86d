package direct

// The output is committed, so that building needs no C compiler. Run "make generate" after a change to bpf/.
// Version 2 spills only whole registers. Without CAP_PERFMON, the verifier refuses a narrower write over a pointer.
//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -cc clang-14 -strip llvm-strip-14 -type socket bpf bpf/forward.c -- -Wall -Werror -mcpu=v2 -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu
