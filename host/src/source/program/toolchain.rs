//! Makes compilers instrument a program and link it with the recorder.
//!
//! LLVM's address-sanitizer pass runs after optimisation. With the options here it only puts a call before each load and
//! store, so the program keeps the accesses, and the memory layout, that it has without it. GCC has a similar pass, but
//! runs it before it vectorises.

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::error::{Doing, Error};

const RECORDER_SOURCE: &str = include_str!("recorder.c");
pub(super) const LIBRARY: &str =
    if cfg!(target_os = "macos") { "libtilewright_recorder.dylib" } else { "libtilewright_recorder.so" };
const LLVM_HOOK: &str = "llvm.o";
const GCC_HOOK: &str = "gcc.o";

const LLVM_OPTIONS: [&str; 5] = [
    "-asan-instrumentation-with-call-threshold=0",
    "-asan-stack=0",
    "-asan-globals=0",
    "-asan-opt=0",
    "-asan-guard-against-version-mismatch=0",
];

/// Without this, LLVM leaves out the accesses to the stack that it can prove to be in bounds. Older versions of it
/// leave none out, and refuse the option.
const KEEP_STACK_ACCESSES: &str = "-asan-use-stack-safety=0";

/// A program that believes that it has the sanitizer calls functions which the recorder lacks, and lays its data out for them.
/// Clang has no option to deny that, so `__has_feature` is defined anew. `__has_extension` knows the same features, and the
/// test for an attribute succeeds only for the one name that is defined here.
const HIDE_SANITIZER: [&str; 4] = [
    "-Wno-builtin-macro-redefined",
    "-U__has_feature",
    "-D__has_feature(x)=(__has_extension(x) && !__has_attribute(__tilewright_hides_##x))",
    "-D__tilewright_hides_address_sanitizer=unused",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Clang,
    Gcc,
}

/// A C or C++ compiler that is installed.
pub struct Compiler {
    program: OsString,
    family: Family,
}

impl Compiler {
    /// The compiler that the environment names, or else Clang, or else the system's. Clang is passed over if `arguments` ask
    /// for OpenMP and it lacks that library.
    pub fn find(language: Language, arguments: &[OsString]) -> Result<Self, Error> {
        let (variable, usual, missing) = match language {
            Language::C => ("TILEWRIGHT_CC", ["clang", "cc", "gcc"], Error::NoCCompiler),
            Language::Cpp => ("TILEWRIGHT_CXX", ["clang++", "c++", "g++"], Error::NoCppCompiler),
        };
        if let Some(name) = env::var_os(variable).filter(|name| !name.is_empty()) {
            return Self::named(&name).ok_or(missing);
        }
        let installed = || usual.into_iter().filter_map(|name| Self::named(name.as_ref()));
        let needs_openmp = arguments.iter().any(|argument| argument == "-fopenmp");
        installed().find(|it| !needs_openmp || it.has_openmp()).or_else(|| installed().next()).ok_or(missing)
    }

    /// The compiler with this name, if it is installed.
    pub fn named(program: &OsStr) -> Option<Self> {
        let version = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
        let family =
            if String::from_utf8_lossy(&version.stdout).contains("clang") { Family::Clang } else { Family::Gcc };
        version.status.success().then(|| Self { program: program.into(), family })
    }

    fn has_openmp(&self) -> bool {
        self.takes(&["-fopenmp", "-shared", "-o", "/dev/null"])
    }

    /// Whether it can build an empty C file with these options.
    fn takes(&self, options: &[&str]) -> bool {
        let trial = Command::new(&self.program).args(options).args(["-x", "c", "-"]).stdin(Stdio::null()).output();
        trial.is_ok_and(|output| output.status.success())
    }

    /// The options for Clang's LLVM. It is asked what it takes, since vendors number their versions of Clang as they like.
    fn llvm_options(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_taken = self.takes(&["-mllvm", KEEP_STACK_ACCESSES, "-fsyntax-only"]);
        LLVM_OPTIONS.into_iter().chain(is_taken.then_some(KEEP_STACK_ACCESSES))
    }

    /// A command that builds as `arguments` say, with debug information.
    pub fn plain(&self, arguments: &[OsString]) -> Command {
        let mut command = Command::new(&self.program);
        command.arg("-g").args(arguments);
        command
    }

    /// A command that compiles or links as `arguments` say, with instrumentation.
    pub fn instrumenting(&self, arguments: &[OsString]) -> Result<Command, Error> {
        let mut command = Command::new(&self.program);
        command.args(arguments);
        let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
        // A question such as --version has no input, and would turn into a link if it were given the recorder.
        if arguments.iter().all(|argument| argument != "-" && argument.as_encoded_bytes().starts_with(b"-")) {
            return Ok(command);
        }
        // The checked copies of a fortified build would go past the recorder.
        command.args(["-g", "-fno-omit-frame-pointer", "-fno-lto", "-U_FORTIFY_SOURCE"]);
        // The recorded options tell the rebuilt objects from any that weren't.
        command.arg("-grecord-gcc-switches");
        match self.family {
            // Behind -Xclang, the flag doesn't make the driver link the real sanitizer.
            Family::Clang => command
                .args(["-Qunused-arguments", "-Xclang", "-fsanitize=address", "-U__SANITIZE_ADDRESS__"])
                .args(HIDE_SANITIZER)
                .args(self.llvm_options().flat_map(|option| ["-mllvm", option])),
            Family::Gcc => command
                .args(["-fsanitize=kernel-address", "-fno-sanitize-address-use-after-scope", "-U__SANITIZE_ADDRESS__"])
                .args(
                    ["instrumentation-with-call-threshold", "stack", "globals"]
                        .map(|it| format!("--param=asan-{it}=0")),
                ),
        };
        if ["-c", "-S", "-E", "-M", "-MM", "-r", "-fsyntax-only"].into_iter().any(has) {
            return Ok(command);
        } else if has("-static") || has("-static-pie") {
            return Err(Error::StaticLink);
        }
        if !cfg!(target_os = "macos") {
            command.arg("-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset");
        }
        if has("-static-libstdc++") {
            // The recorder's `operator new` needs these two when it fails.
            command.arg("-Wl,-u,_ZSt15get_new_handlerv,-u,_ZSt17__throw_bad_allocv");
        }
        command.args(Recorder::get()?.link_arguments(self.family));
        Ok(command)
    }
}

/// The recorder's built files, in a folder that is named after its source.
pub struct Recorder {
    pub folder: PathBuf,
}

impl Recorder {
    /// Builds it, unless that has been done before.
    pub fn get() -> Result<Self, Error> {
        let cache = cache_folder()?;
        let folder = cache.join(fingerprint((RECORDER_SOURCE, include_str!("toolchain.rs"), env::consts::ARCH)));
        if !folder.join(LIBRARY).exists() {
            build(&cache, &folder)?;
        }
        Ok(Self { folder })
    }

    /// What a C compiler needs to link a program with it.
    fn link_arguments(&self, family: Family) -> impl Iterator<Item = OsString> + use<> {
        let hook = if family == Family::Gcc { GCC_HOOK } else { LLVM_HOOK };
        let arguments = [self.folder.join(hook), self.folder.join(LIBRARY), "-rpath".into(), self.folder.clone()];
        arguments.into_iter().flat_map(|argument| ["-Xlinker".into(), argument.into_os_string()])
    }

    /// The same for `rustc` and `rustdoc`.
    pub fn rust_link_arguments(&self) -> impl Iterator<Item = OsString> {
        let folder = [OsStr::new("-Lnative="), self.folder.as_ref()].join("".as_ref());
        let link_argument = |argument| ["-Clink-arg=".into(), argument].into_iter().collect();
        [folder].into_iter().chain(self.link_arguments(Family::Clang).map(link_argument))
    }

    /// The arguments of a call of `rustc`, changed so that it instruments the crate.
    pub fn rustc_arguments(&self, arguments: &[OsString]) -> Vec<OsString> {
        let mut kept: Vec<OsString> = Vec::new();
        for argument in arguments {
            // Link-time optimisation would vectorise after the accesses had been instrumented.
            let text = argument.to_string_lossy();
            let option = text.strip_prefix("-C").or_else(|| kept.last().filter(|last| *last == "-C").map(|_| &*text));
            match option.and_then(|option| option.split('=').next()) {
                Some("lto" | "linker-plugin-lto") => _ = kept.pop_if(|last| last == "-C"),
                _ if text == "-g" => {}
                _ => kept.push(argument.clone()),
            }
        }
        // Without that optimisation, only a single codegen unit keeps the inlining of an ordinary build.
        let options = ["lto=off", "codegen-units=1", "debuginfo=2", "strip=none", "force-frame-pointers=yes"];
        // Under full RELRO, rustc makes every call of an outside function indirect.
        let options = options.into_iter().chain(cfg!(target_os = "linux").then_some("relro-level=partial"));
        let llvm =
            format!("llvm-args=-force-attribute=sanitize_address {} {KEEP_STACK_ACCESSES}", LLVM_OPTIONS.join(" "));
        let debug_files = if cfg!(target_os = "macos") { "split-debuginfo=packed" } else { "split-debuginfo=off" };
        let options = options.chain(["passes=forceattrs asan", &llvm, debug_files]);
        kept.extend(options.map(|option| format!("-C{option}").into()).chain(self.rust_link_arguments()));
        // A library named with -l comes before the C library, which it must to replace `malloc`.
        kept.push("-ldylib=tilewright_recorder".into());
        kept
    }
}

/// The folder for what is built.
pub fn cache_folder() -> Result<PathBuf, Error> {
    let cache = env::var_os("TILEWRIGHT_CACHE_DIR").map(PathBuf::from);
    let cache = cache.or_else(|| Some(dirs::cache_dir()?.join("tilewright"))).ok_or(Error::NoCacheFolder)?;
    std::path::absolute(&cache).doing(cache.display())
}

pub(super) fn fingerprint(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Builds in a temporary folder and renames it, because the compilers of a parallel build may all get here at once.
fn build(cache: &Path, folder: &Path) -> Result<(), Error> {
    let compiler = Compiler::find(Language::C, &[])?;
    let doing = format!("building the recorder in {} (TILEWRIGHT_CACHE_DIR chooses another folder)", cache.display());
    let work = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache)).doing(&doing)?;
    fs::write(work.path().join("recorder.c"), RECORDER_SOURCE).doing(&doing)?;
    let library: &[&str] = if cfg!(target_os = "macos") {
        &["-dynamiclib", "-install_name", "@rpath/libtilewright_recorder.dylib"]
    } else {
        // It stays loaded when the last instrumented plugin is closed, since its threads still have its destructor.
        &["-shared", "-pthread", "-ldl", "-fexceptions", "-Wl,-z,nodelete,-soname,libtilewright_recorder.so"]
    };
    // A hook's usual path calls nothing, so it needs no frame.
    let hooks = [
        (LLVM_HOOK, &["-c", "-DTILEWRIGHT_HOOK=0", "-momit-leaf-frame-pointer"][..]),
        (GCC_HOOK, &["-c", "-DTILEWRIGHT_HOOK=1", "-momit-leaf-frame-pointer"]),
    ];
    for (output, flags) in hooks.into_iter().chain([(LIBRARY, library)]) {
        let mut command = Command::new(&compiler.program);
        command
            .args(["-O2", "-fPIC", "-fno-omit-frame-pointer", "-fno-builtin", "recorder.c", "-o", output])
            .args(flags)
            .args(cfg!(target_arch = "x86_64").then_some("-mprfchw"));
        let built = command.current_dir(work.path()).stdin(Stdio::null()).output().doing(&doing)?;
        if !built.status.success() {
            return Err(Error::RecorderBuild(String::from_utf8_lossy(&built.stderr).into_owned()));
        }
    }
    fs::rename(work.path(), folder)
        .or_else(|error| if folder.join(LIBRARY).exists() { Ok(()) } else { Err(error) })
        .doing(doing)
}
