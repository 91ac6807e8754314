//! What this machine says about itself.

use std::env::consts::{ARCH, OS};

use super::results::{CacheLevel, HostDescription};
use tilewright_gemm::Engine;
use tilewright_gemm::internals::{LINE_BYTES, data_caches};

pub fn describe(engine: Engine) -> HostDescription {
    let caches = data_caches().iter().map(|cache| CacheLevel {
        name: format!("L{}", cache.level),
        bytes: cache.bytes,
        ways: cache.ways,
        line_bytes: cache.line_bytes,
    });
    HostDescription {
        cpu: cpu_name().unwrap_or_else(|| "an unknown processor".into()),
        system: format!("{ARCH} {OS}"),
        caches: caches.collect(),
        backend: engine.isa().to_string(),
        compiler: env!("TILEWRIGHT_COMPILER").into(),
    }
}

/// The length of a line of L1.
pub fn line_bytes() -> usize {
    data_caches().first().and_then(|cache| cache.line_bytes).unwrap_or(LINE_BYTES)
}

#[cfg(target_os = "macos")]
fn cpu_name() -> Option<String> {
    let output =
        std::process::Command::new("/usr/sbin/sysctl").args(["-n", "machdep.cpu.brand_string"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

#[cfg(not(target_os = "macos"))]
fn cpu_name() -> Option<String> {
    let text = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let field = |key: &str| {
        text.lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim())
    };
    // Linux on Arm has numbers and no name.
    let numbers = || Some(format!("implementer {}, part {}", field("CPU implementer")?, field("CPU part")?));
    field("model name").map(String::from).or_else(numbers)
}
