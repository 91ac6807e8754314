# A boot sector that enters 64-bit mode with AVX-512 enabled, loads an image from the disk to 1 MiB, and jumps to it.
        .globl _start
        .code16
_start: cli
        xor %ax, %ax
        mov %ax, %ds
        in $0x92, %al                   # Open the A20 gate.
        or $2, %al
        out %al, $0x92

        movl $0x2003, 0x1000            # Map the first 16 MiB to themselves, in large pages.
        movl $0x3003, 0x2000
        .irp page, 0, 1, 2, 3, 4, 5, 6, 7
        movl $(\page << 21 | 0x83), 0x3000 + 8 * \page
        .endr
        mov $0x1000, %eax
        mov %eax, %cr3
        mov $0x40620, %eax              # OSXSAVE, OSXMMEXCPT, OSFXSR, PAE
        mov %eax, %cr4
        mov $0xc0000080, %ecx           # EFER.LME
        rdmsr
        or $0x100, %eax
        wrmsr
        lgdt table_pointer
        mov $0x80000033, %eax           # Paging, protection and the FPU
        mov %eax, %cr0
        ljmp $8, $long_mode

        .code64
long_mode:
        xor %ecx, %ecx                  # XCR0: x87, SSE, AVX and the three parts of AVX-512
        xor %edx, %edx
        mov $0xe7, %eax
        xsetbv
        
        mov $0x100000, %edi
        xor %ebx, %ebx
next_sector:
        mov $0x1f1, %dx                 # The ATA registers follow this one: a count, an address and a command.
        .irp value, $1, %bl, %bh, $0, $0xe0, $0x20
        inc %dx
        mov \value, %al
        out %al, %dx
        .endr
wait:   in %dx, %al                     # Wait until the disk has data and isn't busy.
        and $0x88, %al
        cmp $0x08, %al
        jne wait
        mov $0x1f0, %dx
        mov $256, %ecx
        rep insw
        inc %ebx
        cmp $4032, %ebx
        jb next_sector

        mov $0x400000, %esp
        mov $0x100000, %eax
        call *%rax

        .balign 8
table:  .quad 0, 0x00209a0000000000     # The null descriptor, and 64-bit code
table_pointer:
        .word 15
        .long table
        .org 510
        .word 0xaa55
