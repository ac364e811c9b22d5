//! A data loader for the bullet trainer: it runs `datapipe pipe --to bullet` on a recipe, and hands over the records.
//!
//! Copy this file into your trainer. It needs only the standard library. docs/bullet.md has the lines that make it
//! bullet's `DataReader<ChessBoard>`.

#![allow(dead_code)] // A trainer need not use every option.
#![allow(unused_unsafe)] // Before Rust 1.65, an unsafe block in an unsafe function drew a warning.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem::{align_of, size_of};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::{slice, thread};

const RECORD_BYTES: usize = 32;
const CHUNK_RECORDS: usize = 16384;
const MESSAGE_LINES: usize = 10;

/// How to start the pipe. Each call of `read` starts one of its own.
#[derive(Clone, Debug)]
pub struct Pipe {
    program: OsString,
    arguments: Vec<OsString>,
}

impl Pipe {
    /// The rows of a recipe file, without end.
    pub fn new(recipe: impl Into<OsString>) -> Self {
        let arguments = vec!["--recipe".into(), recipe.into()];
        Self { program: "datapipe".into(), arguments }
    }

    /// The file in which the pipe notes its state, so that resuming takes seconds.
    pub fn states(self, file: impl Into<OsString>) -> Self {
        self.option("--states", file)
    }

    /// Any other option of `datapipe pipe`, as in `.option("--threads", "8")`.
    pub fn option(mut self, flag: &str, value: impl Into<OsString>) -> Self {
        self.arguments.extend([flag.into(), value.into()]);
        self
    }

    /// Where the command is, if it is not on the PATH: `.program(".venv/bin/datapipe")`.
    pub fn program(mut self, path: impl Into<OsString>) -> Self {
        self.program = path.into();
        self
    }

    /// Calls `f` with the records from number `skip_count` on, until it returns true or the stream ends.
    ///
    /// # Panics
    /// With the pipe's message, if it fails or cannot be started.
    ///
    /// # Safety
    /// Any record of bulletformat must be a valid `T`. That holds for `ChessBoard` and for `[u8; 32]`.
    pub unsafe fn read<T: Copy>(&self, skip_count: usize, mut f: impl FnMut(&[T]) -> bool) {
        assert!(size_of::<T>() == RECORD_BYTES && align_of::<T>() <= align_of::<Record>(), "T is not a record");
        // SAFETY: the sizes are equal and the alignment is enough, and the caller vouches for the content.
        let typed = |records: &[Record]| f(unsafe { slice::from_raw_parts(records.as_ptr().cast(), records.len()) });
        if let Err(error) = self.run(skip_count, typed) {
            panic!("{}", error);
        }
    }

    fn run(&self, skip_count: usize, mut f: impl FnMut(&[Record]) -> bool) -> io::Result<()> {
        let mut pipe = self.start(skip_count)?;
        let mut output = pipe.0.stdout.take().expect("it is piped");
        let errors = pipe.0.stderr.take().expect("it is piped");
        let last_lines = thread::spawn(move || pass_on(errors));

        let mut records = vec![Record([0; RECORD_BYTES]); CHUNK_RECORDS];
        let stray_bytes = loop {
            let size = fill(&mut output, &mut records)?;
            if size >= RECORD_BYTES && f(&records[..size / RECORD_BYTES]) {
                return Ok(());
            }
            if size < CHUNK_RECORDS * RECORD_BYTES {
                break size % RECORD_BYTES;
            }
        };

        // Records have no end mark, so only the exit status tells an end from a failure.
        let status = pipe.0.wait()?;
        let message = last_lines.join().unwrap_or_default();
        let cause = match (status.success(), stray_bytes) {
            (true, 0) => return Ok(()),
            (true, _) => "ended within a record".to_string(),
            (false, _) => format!("failed ({})", status),
        };
        Err(io::Error::new(io::ErrorKind::Other, format!("datapipe pipe {}: {}", cause, message)))
    }

    fn start(&self, skip_count: usize) -> io::Result<Running> {
        let mut command = Command::new(&self.program);
        command.args(["pipe", "--to", "bullet", "--start-row", &skip_count.to_string()]).args(&self.arguments);
        match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => Ok(Running(child)),
            Err(error) => Err(io::Error::new(error.kind(), format!("cannot start {:?}: {}", self.program, error))),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Record([u8; RECORD_BYTES]);

/// Ends the pipe when it is dropped, also by a panic. If the trainer is killed, the pipe ends by itself.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if it has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Reads until the records are full or the output ends, and returns the number of bytes.
fn fill(output: &mut impl Read, records: &mut [Record]) -> io::Result<usize> {
    // SAFETY: a record is plain bytes, without padding.
    let bytes = unsafe { slice::from_raw_parts_mut(records.as_mut_ptr().cast::<u8>(), records.len() * RECORD_BYTES) };
    let mut size = 0;
    while size < bytes.len() {
        match output.read(&mut bytes[size..]) {
            Ok(0) => break,
            Ok(count) => size += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(size)
}

/// Copies the pipe's reports and warnings to standard error as they come, and returns the last few lines.
fn pass_on(errors: ChildStderr) -> String {
    let mut last_lines = VecDeque::new();
    for bytes in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&bytes).trim_end().to_string();
        let _ = writeln!(io::stderr(), "{}", line); // The pipe would block if this stopped reading.
        last_lines.push_back(line);
        if last_lines.len() > MESSAGE_LINES {
            last_lines.pop_front();
        }
    }
    Vec::from(last_lines).join("\n")
}
