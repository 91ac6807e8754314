/* The board has no flash. Code runs from the RAM bank SSRAM1, and data is in SSRAM2 and SSRAM3. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 4096K
  RAM : ORIGIN = 0x20000000, LENGTH = 4096K
}
