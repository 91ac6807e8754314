//! What earlier releases wrote must still open, and their commands must still give the same results.

#![cfg(feature = "cli")]

#[allow(dead_code, reason = "the other helpers serve other tests")]
#[path = "bench/command.rs"]
mod command;

use std::fs;
use std::path::Path;

use serde_json::Value;

/// Every key of `old` must still be there. Its value must be the same too, unless it depends on the machine.
fn assert_kept(old: &Value, new: &Value, same_values: bool, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => old.iter().for_each(|(key, old)| {
            let new = new.get(key).unwrap_or_else(|| panic!("{place} has lost {key}"));
            // Which fields of a preset count as guessed is corrected as their sources are checked, and `tune` now means
            // by the 3T² rule what `sim` does.
            assert_kept(old, new, same_values && key != "guessed" && key != "rule", &format!("{place}.{key}"));
        }),
        (Value::Array(old), Value::Array(new)) => {
            assert!(!same_values || old.len() == new.len(), "{place} has changed its length");
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, same_values, place));
        }
        _ => assert!(!same_values || old == new, "{place} was {old}, and is {new}"),
    }
}

#[test]
fn the_first_release_still_holds() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released/627e6a0");
    let stored = |name: &str| fs::read(released.join(name)).unwrap();
    let commands = String::from_utf8(stored("commands.txt")).unwrap();
    let commands: Vec<_> = commands.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(commands.len() > 40);
    for line in commands {
        // Each command starts from the stored files, and not from those that earlier commands have rewritten.
        let folder = tempfile::tempdir().unwrap();
        let (arguments, printed) = line.split_once(" > ").map_or((line, None), |(left, right)| (left, Some(right)));
        let files: Vec<&str> = arguments.split(' ').filter(|word| released.join(word).is_file()).collect();
        files.iter().for_each(|name| fs::write(folder.path().join(name), stored(name)).unwrap());

        let output = command::run_in(folder.path(), arguments);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        files.iter().for_each(|name| assert!(fs::read(folder.path().join(name)).unwrap() == stored(name), "{line}"));
        match printed {
            Some(name) if name.ends_with(".json") => {
                let [old, new] = [&stored(name), &output.stdout].map(|text| serde_json::from_slice(text).unwrap());
                assert_kept(&old, &new, !name.starts_with("keys-"), name);
            }
            Some(name) => assert!(output.stdout == stored(name), "{line}"),
            None => {}
        }
    }
}
