//! Timing by the best of many runs.
//!
//! A machine's speed drifts, so contestants take turns over several rounds. Noise only ever adds time, so the best
//! time is the one that repeats.

use std::time::{Duration, Instant};

use super::error::Result;

/// The seconds that `job` takes.
pub fn seconds(job: impl FnOnce() -> Result) -> Result<f64> {
    let start = Instant::now();
    job()?;
    // A coarse clock may not tick at all.
    Ok(start.elapsed().as_secs_f64().max(1e-9))
}

/// The seconds that `job` takes, given that it has just taken `once`. A job too short for the clock is repeated.
pub fn refined(once: f64, mut job: impl FnMut() -> Result) -> Result<f64> {
    const LONG_ENOUGH: f64 = 50e-6;
    if once >= LONG_ENOUGH {
        return Ok(once);
    }
    let repeats = (LONG_ENOUGH / once).ceil() as usize;
    Ok(seconds(|| (0..repeats).try_for_each(|_| job()))? / repeats as f64)
}

/// One contestant's best time so far.
#[derive(Clone, Copy, Debug)]
pub struct Best {
    pub seconds: f64,
    spent: Duration,
}

impl Best {
    pub const UNTIMED: Self = Self { seconds: f64::INFINITY, spent: Duration::ZERO };

    /// Whether it needs more samples, because it has run for less than `allowance` in all rounds together.
    pub fn is_due(&self, allowance: Duration) -> bool {
        self.spent < allowance || self.seconds.is_infinite()
    }

    /// Makes it due again, if it has any allowance.
    pub fn insist(&mut self) {
        self.spent = Duration::ZERO;
    }

    /// Takes samples, in seconds, for as long as it is due.
    pub fn improve(&mut self, allowance: Duration, mut sample: impl FnMut() -> Result<f64>) -> Result {
        while self.is_due(allowance) {
            let start = Instant::now();
            self.seconds = self.seconds.min(sample()?);
            self.spent += start.elapsed();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contestant_with_no_allowance_runs_once() {
        let (mut best, mut samples) = (Best::UNTIMED, [3.0, 1.0].into_iter());
        for _ in 0..2 {
            best.improve(Duration::ZERO, || Ok(samples.next().unwrap())).unwrap();
        }
        assert_eq!(best.seconds, 3.0);
    }
}
