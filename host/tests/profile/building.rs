//! The ways of building a program, and what is said when one is missing something.

use std::process::Command;

use crate::{Folder, L1, SCAN, counts, entry, stderr};

#[test]
#[cfg(target_os = "linux")]
fn separate_objects_and_libraries_are_recorded_even_when_opened_later() {
    let library = |name: &str| {
        format!(
            "_Alignas(8) volatile int {name}_word[2];\nvoid {name}(void) {{ for (int i = 0; i < 50; i++) {name}_word[i % 2] = i; }}"
        )
    };
    let main = "#include <dlfcn.h>
        void linked(void);
        int main(void) { linked(); ((void (*)(void))dlsym(dlopen(\"./libopened.so\", RTLD_NOW), \"opened\"))(); }";
    let folder = Folder::with(&[("linked.c", &library("linked")), ("opened.c", &library("opened")), ("main.c", main)]);
    folder.succeed("cc -O2 -fPIC -shared linked.c -o liblinked.so");
    folder.succeed("cc -O2 -fPIC -shared opened.c -o libopened.so");
    folder.succeed("cc -O2 -Werror -c main.c");
    folder.succeed("cc main.o -L. -llinked -ldl -Wl,-rpath,$ORIGIN -o program");
    assert!(
        Command::new("./program").current_dir(folder.path()).status().unwrap().success(),
        "it also runs unrecorded"
    );

    let profile = folder.profile("-- ./program");
    for name in ["linked", "opened"] {
        assert_eq!(counts(entry(&profile, "data", "name", format!("{name}_word"))), [50, 1]);
        assert_eq!(entry(&profile, "lines", "function", name)["file"], format!("{name}.c"));
    }
}

#[test]
fn cargo_runs_and_tests_with_dependencies_and_leaves_its_own_folder_alone() {
    let manifest = "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nscan = { path = 'scan' }\n\
                    [profile.release]\nlto = true\nstrip = true\n[workspace]";
    let library = "/// ```\n/// scan::scan(&[1]);\n/// ```\npub fn scan(words: &[u64]) -> u64 {
        words.iter().step_by(8).map(|word| unsafe { std::ptr::read_volatile(word) }).sum()\n}";
    let main = "fn main() {\n    let words = vec![0; 8 * std::env::args().nth(1).map_or(700, |n| n.parse().unwrap())];
        scan::scan(&words);\n}\n#[test]\nfn works() { scan::scan(&[0; 80]); }";
    let folder = Folder::with(&[
        ("Cargo.toml", manifest),
        ("build.rs", "fn main() { std::hint::black_box(vec![1_u8; 1 << 20]); }"),
        ("src/main.rs", main),
        ("scan/Cargo.toml", "[package]\nname = 'scan'\nedition = '2021'"),
        ("scan/src/lib.rs", library),
    ]);
    let profile = folder.profile_rebuilt(&format!("{L1} -- cargo run --offline --release -- 900"));
    assert_eq!(counts(entry(&profile, "data", "name", "words"))[0], 900);
    assert_eq!(profile["lines"][0]["file"], "scan/src/lib.rs");
    assert_eq!(profile["threads"], 1, "the build script is not recorded");

    let tested = folder.profile_rebuilt("-- cargo test --offline --release --workspace");
    assert!(counts(entry(&tested, "lines", "file", "scan/src/lib.rs"))[0] >= 10);
    assert!(!folder.path().join("target").exists());
}

#[test]
fn what_is_missing_is_named() {
    let folder =
        Folder::with(&[("scan.c", SCAN), ("broken.c", "int main(void) { return }"), ("empty.c", "int main(void) {}")]);
    folder.assert_refused("profile --recorder compiled -- true", "CC=\"tilewright cc\"");
    folder.assert_refused("profile nowhere.c", "nowhere.c is not a file");
    folder.assert_refused("profile broken.c", "didn't compile");
    folder.assert_refused("profile --recorder compiled empty.c", "saw no access");
    folder.assert_refused("profile --recorder compiled -- cargo run --target-dir x", "leave out --target-dir");
    folder.assert_refused("cc -static scan.c", "-static");

    let without_compiler =
        folder.command("profile scan.c").env("PATH", "").env_remove("TILEWRIGHT_CC").output().unwrap();
    assert!(stderr(&without_compiler).contains("install Clang"));
    if cfg!(target_os = "linux") {
        folder.succeed("cc -O2 -s scan.c -o stripped");
        assert!(stderr(&folder.succeed("profile ./stripped")).contains("no debug information"));
    }
}

#[test]
fn a_clang_that_refuses_the_option_for_the_stack_is_not_given_it() {
    let clang = "#!/bin/sh\ncase \"$*\" in *\"$REFUSED\"*) exit 1;; --version) echo clang;; *) echo \"$*\";; esac\n";
    let folder = Folder::with(&[("clang.txt", clang)]);
    // Another process writes the program, so that no thread's child holds it open when it is run.
    let install = Command::new("install").args(["clang.txt", "clang"]).current_dir(folder.path()).status();
    assert!(install.unwrap().success());
    let is_given = |refused| {
        let mut command = folder.command("cc -c main.c");
        let output = command.env("TILEWRIGHT_CC", "./clang").env("REFUSED", refused).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        String::from_utf8(output.stdout).unwrap().contains("-asan-use-stack-safety=0")
    };
    assert_eq!(["nothing", "-asan-use-stack-safety"].map(is_given), [true, false]);
}

/// A process on x86-64 can't have code at such an address, so this forges a caller's frame.
#[test]
#[cfg(target_os = "linux")]
fn the_recorder_keeps_all_48_bits_of_a_callers_address() {
    let program = "#include \"recorder.c\"
        #include <stdio.h>
        static struct shared file;
        int main(void) {
            volatile uint64_t *frame = __builtin_frame_address(0);
            struct ring *ring = &file.rings[0];
            uint64_t real = frame[1];
            shared = &file, ring->stack_high = (uint64_t)frame + 24;
            frame[1] = 0x002affff87654320;
            send_callers(ring, MAX_FRAMES);
            frame[1] = real, shared = NULL;
            printf(\"%lx\", ring->callers[0]);
        }";
    let recorder = include_str!("../../src/source/program/recorder.c").replace("RINGS = 256", "RINGS = 1");
    let folder = Folder::with(&[("main.c", program), ("recorder.c", &recorder)]);
    let script = "cc -fno-omit-frame-pointer main.c -pthread -ldl -o forged && ./forged";
    let output = Command::new("sh").args(["-c", script]).current_dir(folder.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ffff87654320", "{}", stderr(&output));
}

#[test]
fn a_rebuilt_program_does_not_take_the_recorder_for_a_sanitizer() {
    let program = "#ifndef __has_feature
        #define __has_feature(name) 0
        #endif
        #if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
        #error it has the sanitizer
        #elif defined(__clang__) && !__has_feature(c_static_assert)
        #error it has lost another feature
        #endif
        int main(void) {}";
    Folder::with(&[("main.c", program)]).succeed("cc -Wall -Wundef -Werror -c main.c");
}

#[test]
#[cfg(target_os = "linux")]
fn an_object_that_was_not_rebuilt_gets_a_warning() {
    let walk = "volatile int table[100]; void walk(void) { for (int i = 0; i < 100; i++) table[i] = i; }";
    let main = "void walk(void); int main(int count, char **words) { if (words[0][0]) walk(); }";
    let folder = Folder::with(&[("walk.c", walk), ("main.c", main), ("empty.c", "typedef int nothing;")]);
    let warnings = |objects: &str| {
        folder.succeed(&format!("cc -O2 main.c empty.c {objects} -o program"));
        folder.profile("./program --quick")["warnings"].to_string()
    };
    for debug in ["-g", "-g0"] {
        assert!(
            Command::new("cc").args(["-c", debug, "walk.c"]).current_dir(folder.path()).status().unwrap().success()
        );
        assert!(warnings("walk.o").contains("accesses are missing: `walk`."), "{debug}");
    }
    assert!(!warnings("walk.c").contains("accesses are missing"));
}
