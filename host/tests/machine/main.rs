//! The machine model: against a naive model on random traces, on cases counted by hand, and through the command.

mod by_hand;
#[cfg(feature = "cli")]
mod command;
mod naive;
mod random;
