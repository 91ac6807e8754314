//! The board support that every example and test shares: an entry point, a logger, panic and fault handlers, a cycle
//! [`counter`], and a way to measure [`stack`] use.
#![no_std]

pub mod counter;
pub mod stack;

#[cfg(target_arch = "arm")]
#[doc(hidden)]
pub use cortex_m_rt::entry as runtime_entry;
#[cfg(target_arch = "riscv32")]
#[doc(hidden)]
pub use riscv_rt::entry as runtime_entry;

// Nothing calls these crates by name. They are linked because they define the global logger and the critical section
// that the logger needs.
#[cfg(target_arch = "arm")]
use cortex_m as _;
#[cfg(emulated)]
use defmt_semihosting as _;
#[cfg(target_arch = "riscv32")]
use riscv as _;

/// The size of the memory map's `RAM` region, so that an example can size its buffers to fit the board.
pub const RAM_BYTES: usize = 1024 * number(env!("TILEWRIGHT_RAM_KIB")) as usize;

/// The second-stage boot loader, which sets up the Pico's flash chip so that code can execute from it.
#[cfg(board = "pico")]
#[unsafe(link_section = ".boot2")]
#[used]
static SECOND_STAGE_BOOT: [u8; 256] = rp2040_boot2::BOOT_LOADER_W25Q080;

/// Declares the firmware's entry point, which passes the given function to [`run`].
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[$crate::runtime_entry]
        fn start() -> ! {
            $crate::run($main)
        }
    };
}

/// Waits until the host is reading the log. A `defmt-test` suite calls this from its `#[init]`.
///
/// probe-rs starts the core first and attaches to the log later. Until it does, messages that don't fit in the log
/// buffer would be lost.
pub fn wait_for_probe() {
    #[cfg(not(emulated))]
    while !defmt_rtt::in_blocking_mode() {
        core::hint::spin_loop();
    }
}

/// Waits for the probe, runs `main`, flushes the log, and makes QEMU or probe-rs exit with status 0.
pub fn run(main: impl FnOnce()) -> ! {
    wait_for_probe();
    main();
    defmt::flush();
    semihosting::process::exit(0)
}

/// Ends the run with status 1. `defmt::panic!` and defmt's assertions call this after logging their message.
#[defmt::panic_handler]
fn fail() -> ! {
    defmt::flush();
    semihosting::process::exit(1)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    defmt::panic!("{}", defmt::Display2Format(info))
}

#[cfg(target_arch = "arm")]
#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    defmt::panic!("hard fault at {=u32:#010x}", frame.pc())
}

#[cfg(target_arch = "riscv32")]
#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception(_: &riscv_rt::TrapFrame) -> ! {
    defmt::panic!("exception at {=usize:#010x}", riscv::register::mepc::read())
}

/// Parses a numeric setting of the board at compile time.
const fn number(setting: &str) -> u32 {
    match u32::from_str_radix(setting, 10) {
        Ok(number) => number,
        Err(_) => panic!("a numeric setting of the board is not a whole number"),
    }
}
