//! Shows on a terminal how far a long command has got, and how long it has to go.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::system::progress::{self, Length, Stage};
use crate::table::{printable, thousands};

/// A command that is done sooner shows nothing.
const QUIET: Duration = Duration::from_secs(1);
/// Waking this seldom doesn't disturb a timing.
const TICK: Duration = Duration::from_millis(250);
/// Beside a program's own output, a line is printed after this long, and then each time that the time has tripled.
const FIRST_LINE: Duration = Duration::from_secs(2);
const BAR_STEPS: f64 = 1000.0;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the thread that draws. Without one, the command just runs in silence.
pub fn start() {
    if io::stderr().is_terminal() {
        let _ = thread::Builder::new().name("progress".into()).spawn(|| {
            thread::sleep(QUIET);
            let mut next_line = FIRST_LINE;
            loop {
                draw(&mut next_line);
                thread::sleep(TICK);
            }
        });
    }
}

/// Ends the stage and erases the bar. Call it before printing a result.
pub fn clear() {
    let mut bar = bar();
    progress::end();
    bar.take().inspect(ProgressBar::finish_and_clear);
}

/// Erases the bar while `print` runs. The next tick draws it again.
pub fn suspend(print: impl FnOnce()) {
    let mut bar = bar();
    bar.take().inspect(ProgressBar::finish_and_clear);
    print();
}

fn draw(next_line: &mut Duration) {
    let mut bar = bar();
    let Some(stage) = progress::stage() else { return };
    let elapsed = stage.started.elapsed();
    let (share, text) = describe(&stage, elapsed, progress::done());
    if !stage.shares_terminal {
        let style = || ProgressStyle::with_template("{bar:24} {wide_msg}").expect("the template is valid");
        let bar = bar.get_or_insert_with(|| ProgressBar::new(BAR_STEPS as u64).with_style(style()));
        bar.set_message(text);
        bar.set_position((share * BAR_STEPS) as u64);
    } else if elapsed >= *next_line {
        *next_line = 3 * elapsed;
        let _ = writeln!(io::stderr(), "tilewright: {text}. Ctrl-C gives the profile so far.");
    }
}

/// The share of a stage that is done, and that in words.
fn describe(stage: &Stage, elapsed: Duration, done: u64) -> (f64, String) {
    let name = printable(&stage.name);
    let share = match stage.length {
        Length::Units(total) => done as f64 / total.max(1) as f64,
        Length::About(expected) => elapsed.div_duration_f64(expected),
        Length::Open(units) => {
            return (0.0, format!("{name}: {} {units} in {}", thousands(done), HumanDuration(elapsed)));
        }
    };
    match Duration::try_from_secs_f64(elapsed.as_secs_f64() * (1.0 / share - 1.0)) {
        Ok(left) => {
            (share, format!("{name}: {:.0}%, {} left", (100.0 * share).floor(), HumanDuration(left.max(QUIET))))
        }
        // A length is sometimes an estimate, which the work can pass.
        Err(_) if share >= 1.0 => (1.0, format!("{name}: nearly done")),
        Err(_) => (0.0, name.into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_pace_so_far() {
        let stage = Stage {
            name: "simulating".into(),
            length: Length::Units(400),
            started: std::time::Instant::now(),
            shares_terminal: false,
        };
        let texts = [0, 100, 500].map(|done| describe(&stage, Duration::from_secs(10), done).1);
        assert_eq!(texts, ["simulating", "simulating: 25%, 30 seconds left", "simulating: nearly done"]);
    }
}
