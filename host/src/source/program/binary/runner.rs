//! Lets Cargo hand over each program that it wants to run.
//!
//! This command is Cargo's *runner*. That copy of it sends the program's arguments, environment, folder and standard
//! streams to the copy that profiles, waits for the program's exit status, and ends in the same way.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{env, fs};

use sendfd::{RecvWithFd, SendWithFd};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tilewright_recorder::Program;

use crate::source::program::error::{Doing, Error};
use crate::source::program::launch::{WRAPPER_VARIABLE, host_target};
use crate::system::interrupt::{Removal, Temporary};

/// The first argument of the command when Cargo runs it.
const MARKER: &str = "--run-for-profile";
/// The folder of the socket.
const FOLDER_VARIABLE: &str = "TILEWRIGHT_RUNNER_FOLDER";

#[derive(Serialize, Deserialize)]
struct Request {
    command: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    directory: OsString,
}

/// A socket's path must be short, and that of a temporary folder needn't be. So it is reached through a descriptor.
fn socket_in(folder: &fs::File) -> String {
    format!("/proc/self/fd/{}/socket", folder.as_raw_fd())
}

pub struct Runners {
    listener: UnixListener,
    /// Only this user may enter it, so nobody else can have a program run.
    _folder: Temporary<TempDir>,
}

/// A copy of the command that waits for its program's end.
pub struct Runner(UnixStream);

impl Runners {
    /// Makes Cargo use this command as its runner.
    pub fn listen(cargo: &mut Command) -> Result<Self, Error> {
        let private = || {
            let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            tempfile::Builder::new().permissions(permissions).tempdir()
        };
        let folder = Temporary::new(Removal::Folder, private).doing("making a temporary folder")?;
        let listener = fs::File::open(folder.value.path())
            .and_then(|opened| UnixListener::bind(socket_in(&opened)))
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .doing("making a socket for cargo's programs")?;
        let words: Vec<_> = cargo.get_args().map(OsStr::to_string_lossy).take_while(|word| word != "--").collect();
        let words = words.iter().flat_map(|word| word.splitn(2, '=')).map(String::from);
        let given = words.skip_while(|word| word != "--target").nth(1);
        let target = given.or_else(|| env::var("CARGO_BUILD_TARGET").ok()).map_or_else(host_target, Ok)?;
        let variable = format!("CARGO_TARGET_{}_RUNNER", target.to_uppercase().replace(['-', '.'], "_"));
        // Cargo splits the runner at spaces, and this path has none.
        cargo
            .env(variable, format!("/proc/{}/exe {MARKER}", std::process::id()))
            .env(FOLDER_VARIABLE, folder.value.path());
        Ok(Self { listener, _folder: folder })
    }

    /// The next program that Cargo wants to run, if there is one.
    pub fn next(&self) -> Result<Option<(Program, Runner)>, Error> {
        match self.listener.accept() {
            // A runner that has been killed before it has spoken wants nothing any more.
            Ok((stream, _)) => Ok(receive(&stream).ok().map(|program| (program, Runner(stream)))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error).doing("waiting for cargo's programs"),
        }
    }
}

fn receive(stream: &UnixStream) -> io::Result<Program> {
    let mut descriptors = [-1; 3];
    let (_, count) = stream.recv_with_fd(&mut [0], &mut descriptors)?;
    // SAFETY: the kernel has just made these descriptors for this process, and nothing else owns them.
    let received = descriptors[..count].iter().map(|&descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) });
    // A copy is closed when a program is executed, which those that were received are not.
    let streams: Vec<OwnedFd> = received.map(|descriptor| descriptor.try_clone()).collect::<io::Result<_>>()?;
    let [stdin, stdout, stderr] = streams.try_into().map_err(|_| ErrorKind::UnexpectedEof)?;
    let Request { command, environment, directory } = serde_json::from_reader(io::BufReader::new(stream))?;
    let (name, arguments) = command.split_first().ok_or(ErrorKind::InvalidInput)?;
    let mut program = Program::new(name, arguments);
    (program.environment, program.directory) = (environment, Some(directory.into()));
    (program.stdin, program.stdout, program.stderr) = (stdin.into(), stdout.into(), stderr.into());
    Ok(program)
}

impl Runner {
    pub fn end_with(&self, status: ExitStatus) {
        // If it has been killed meanwhile, nobody is waiting for this.
        _ = (&self.0).write_all(&status.into_raw().to_le_bytes());
    }
}

/// If Cargo has run this process as its runner, has the program run, and returns its exit status.
pub fn run_if_asked(arguments: &[OsString]) -> Option<Result<ExitStatus, Error>> {
    let command = arguments.strip_prefix(&[MARKER.into()])?;
    let folder = env::var_os(FOLDER_VARIABLE)?;
    let ask = || {
        let mut stream = UnixStream::connect(socket_in(&fs::File::open(&folder)?))?;
        stream.send_with_fd(&[0], &[0, 1, 2])?;
        // A program that runs Cargo itself must not wait for a runner, as they are served one at a time.
        let is_ours = |(name, value): &(OsString, OsString)| {
            [FOLDER_VARIABLE, WRAPPER_VARIABLE, "RUSTC_WRAPPER"].iter().any(|ours| name == ours)
                || value.as_encoded_bytes().ends_with(MARKER.as_bytes())
        };
        let environment = env::vars_os().filter(|variable| !is_ours(variable)).collect();
        let request = Request { command: command.into(), environment, directory: env::current_dir()?.into() };
        stream.write_all(&serde_json::to_vec(&request)?)?;
        stream.shutdown(Shutdown::Write)?;
        let mut status = [0; 4];
        stream.read_exact(&mut status).map(|()| ExitStatus::from_raw(i32::from_le_bytes(status)))
    };
    Some(ask().doing("waiting for `tilewright profile` to run the program"))
}
