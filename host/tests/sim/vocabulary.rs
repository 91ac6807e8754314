//! Each thing has the same name in every command, and older spellings keep working.

use crate::command::{json, text};

#[test]
fn spellings_of_one_thing_give_one_result() {
    let cache = "--cache size=256,ways=2,line=16 --cache size=1K,ways=2,line=16";
    for (command, one, other) in [
        ("sim axpy-dot", "--shape 40", "--length 40"),
        ("sim matmul --shape 9", "--type f32 --kernel col_panel,panel", "--word-bytes 4 --kernels col-panel,panel"),
        ("sim matmul --shape 12", "--warm-up 1.5k", "--warmup 1500"),
        ("sweep transpose", "--vary shape=4,8", "--vary size=4,8"),
        ("tune --shape 6 --max-pad 0", "--level L2 --type i16", "--level 2 --word-bytes 2"),
    ] {
        assert_eq!(json(&format!("{command} {cache} {one}")), json(&format!("{command} {cache} {other}")));
    }
}

#[test]
fn help_is_wrapped_and_completions_know_the_flags() {
    assert!(text("sim --help").lines().all(|line| line.chars().count() <= 120));
    for shell in ["bash", "zsh", "fish"] {
        assert!(text(&format!("completions {shell}")).contains("emit-trace"), "{shell}");
    }
}
