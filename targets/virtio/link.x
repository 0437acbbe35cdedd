ENTRY(_start)

SECTIONS {
    . = __origin;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : ALIGN(16) {
        __bss_start = .;
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(16);
        __bss_end = .;
    }
    .stacks (NOLOAD) : ALIGN(16) {
        . += 64K;
        __first_stack = .;
        . += 64K;
        __second_stack = .;
    }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

ASSERT(__second_stack <= __origin + 2M, "the firmware overlaps its DMA memory")
