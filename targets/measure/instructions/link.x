/* QEMU's `virt` board. It loads each section in place, and its RAM starts out zeroed. */
MEMORY { RAM : ORIGIN = 0x80000000, LENGTH = 96M }
ENTRY(_start)

SECTIONS
{
  .text : { KEEP(*(.text.start)) *(.text .text.*) } > RAM
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > RAM
  .data : ALIGN(4K) { *(.data .data.* .sdata .sdata.*) } > RAM
  .bss (NOLOAD) : { *(.bss .bss.* .sbss .sbss.*) } > RAM
  /DISCARD/ : { *(.eh_frame) }
}

_stack_top = ORIGIN(RAM) + LENGTH(RAM);
