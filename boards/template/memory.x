/* QEMU's mps2-an500, a Cortex-M7. Put your own chip's memory here. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 4M
  RAM : ORIGIN = 0x20000000, LENGTH = 4M
}
