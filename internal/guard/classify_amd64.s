#include "textflag.h"

// Lower case plus 0x1f puts 'a' to 'z', and no other byte, at -128 to -103.
DATA constants<>+0(SB)/8, $0x2020202020202020
DATA constants<>+8(SB)/8, $0x1f1f1f1f1f1f1f1f
DATA constants<>+16(SB)/8, $0x9a9a9a9a9a9a9a9a // -102
GLOBL constants<>(SB), RODATA|NOPTR, $24

#define BROADCAST(offset, X) \
	MOVQ constants<>+offset(SB), X \
	PUNPCKLQDQ X, X

// SIXTEEN adds the letter bits of 16 bytes to AX, and their high bits to X3.
#define SIXTEEN(offset) \
	MOVOU offset(SI), X4 \
	POR X4, X3 \
	POR X0, X4 \
	PADDB X1, X4 \
	MOVO X2, X5 \
	PCMPGTB X4, X5 \
	PMOVMSKB X5, BX \
	SHLQ $offset, BX \
	ORQ BX, AX

// func classify(b *block) (letters uint64, high bool)
TEXT ·classify(SB), NOSPLIT, $0-17
	MOVQ b+0(FP), SI
	BROADCAST(0, X0)
	BROADCAST(8, X1)
	BROADCAST(16, X2)
	PXOR X3, X3
	XORL AX, AX
	SIXTEEN(0)
	SIXTEEN(16)
	SIXTEEN(32)
	SIXTEEN(48)
	MOVQ AX, letters+8(FP)
	PMOVMSKB X3, BX
	TESTL BX, BX
	SETNE high+16(FP)
	RET
