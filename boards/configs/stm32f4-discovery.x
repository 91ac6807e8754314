/* STM32F407VG. RAM covers SRAM1 and SRAM2, which are contiguous. The 64 KiB of core-coupled memory are unused. */
MEMORY
{
  FLASH : ORIGIN = 0x08000000, LENGTH = 1024K
  RAM : ORIGIN = 0x20000000, LENGTH = 128K
}
