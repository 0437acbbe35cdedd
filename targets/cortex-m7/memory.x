/* The MPS2 AN500. `src/memory.rs` takes the KiB below RAM, and the PSRAM at 0x60000000. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000400, LENGTH = 63K
}
