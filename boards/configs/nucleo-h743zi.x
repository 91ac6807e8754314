/* STM32H743ZI. RAM is the DTCM (tightly coupled data memory). It is enabled at reset and never cached, so the debug
   probe always reads the current contents of the log buffer. */
MEMORY
{
  FLASH : ORIGIN = 0x08000000, LENGTH = 2048K
  RAM : ORIGIN = 0x20000000, LENGTH = 128K
}
