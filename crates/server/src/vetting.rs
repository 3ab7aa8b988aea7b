//! llama.cpp ends the process on many kinds of damaged file. So a child process tries each new file
//! first, and its verdict is kept until the file, the settings or this program change.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use logitbox_engine::{Engine, ModelOptions, Request};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use sha2::{Digest, Sha256};

use crate::home;

/// A trial gets this long, and as long again for each `BYTES_PER_PATIENCE` of the file.
const PATIENCE: Duration = Duration::from_secs(60);
const BYTES_PER_PATIENCE: u64 = 500_000_000;

/// The machine may have been at fault for that, so the verdict isn't kept for long.
const LATE: &str = "a trial ran out of time";
const LATE_VERDICT_LIFE: Duration = Duration::from_secs(600);

/// The child's exit codes, beside Rust's own for a panic.
const REFUSED: i32 = 1;
const TIMED_OUT: i32 = 3;
const PANICKED: i32 = 101;

/// The arguments of the child.
#[derive(clap::Args)]
pub struct Trial {
    file: PathBuf,
    #[arg(long)]
    inexact: bool,
    #[arg(long)]
    stock_kernels: bool,
    #[arg(long)]
    gpu_layers: Option<u32>,
}

/// Tells one version of a model's file from the next.
#[derive(Debug, PartialEq)]
pub struct Stamp(Vec<[i64; 5]>);

impl Stamp {
    /// With the other parts, if it is the first of a split model.
    pub fn of(file: &Path) -> Result<Self> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let split = name.rsplit_once("-00001-of-").and_then(|(stem, end)| {
            let count: u16 = end.strip_suffix(".gguf")?.parse().ok()?;
            Some((2..=count).map(move |part| format!("{stem}-{part:05}-of-{end}")))
        });
        let others = split.into_iter().flatten().map(|part| file.with_file_name(part));
        let stamp = |path: PathBuf| {
            let file =
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            let (inode, size) = (file.ino() as i64, file.size() as i64);
            Ok([inode, size, file.mtime(), file.mtime_nsec(), file.ctime()])
        };
        [file.to_owned()].into_iter().chain(others).map(stamp).collect::<Result<_>>().map(Self)
    }
}

/// Refuses a file that fails its trial. Returns the stamp of the version that passed.
pub fn vet(file: &Path, options: &ModelOptions) -> Result<Stamp> {
    let mut arguments = Vec::<OsString>::from(["try-model".into()]);
    arguments.extend((!options.exact).then(|| "--inexact".into()));
    arguments.extend((!options.own_kernels).then(|| "--stock-kernels".into()));
    arguments.extend(options.gpu_layers.map(|count| format!("--gpu-layers={count}").into()));
    arguments.extend(["--".into(), file.into()]);
    let (stamp, program) = (Stamp::of(file)?, own_program()?);
    let hash = |text: String| hex::encode(Sha256::digest(text));
    let version = hash(format!("{stamp:?} {:?}", Stamp::of(&program)?));
    let record = home::verdicts()?.join(hash(format!("{arguments:?}")));

    let known = std::fs::read_to_string(&record).unwrap_or_default();
    let age = record
        .metadata()
        .and_then(|record| record.modified())
        .ok()
        .and_then(|at| at.elapsed().ok());
    let still_holds =
        |crash: &&str| *crash != LATE || age.is_some_and(|age| age < LATE_VERDICT_LIFE);
    let known = known.strip_suffix(&version).filter(still_holds).map(str::to_owned);
    let crash = known.map(Ok).unwrap_or_else(|| {
        let output = run(Command::new(program).args(arguments));
        let crash = verdict(file, output.context("cannot start a process to try the model in")?)?;
        // A verdict that can't be kept only costs the next load another trial.
        _ = std::fs::create_dir_all(home::verdicts()?);
        _ = std::fs::write(record, format!("{crash}{version}"));
        anyhow::Ok(crash)
    })?;
    ensure!(crash.is_empty(), "cannot load the model {}: it is damaged: {crash}", file.display());
    Ok(stamp)
}

/// The first of these stays the running program, even after an upgrade has replaced its file.
pub fn own_program() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

fn run(command: &mut Command) -> std::io::Result<Output> {
    // Otherwise ggml starts a debugger before it aborts.
    command.env("GGML_NO_BACKTRACE", "1").env("RUST_LOG", "off").output()
}

/// What is worth keeping: nothing if it passed, or how it crashed. Any other failure may not recur.
fn verdict(file: &Path, Output { status, stdout, stderr }: Output) -> Result<String> {
    let (cannot_load, stderr) =
        (format!("cannot load the model {}", file.display()), String::from_utf8_lossy(&stderr));
    let lacks_memory = ["bad_alloc", "memory allocation"].iter().any(|sign| stderr.contains(sign));
    if lacks_memory || status.signal() == Some(Signal::KILL.as_raw()) {
        bail!("{cannot_load}: it ran out of memory in a trial");
    }
    // ggml begins its last words with the path of its source file.
    let words = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let words = words.split_once(": ").map_or(words, |(_, reason)| reason).trim();
    let crashes = [Signal::ABORT, Signal::SEGV, Signal::FPE, Signal::ILL, Signal::TRAP];
    let has_crashed = crashes.iter().any(|signal| status.signal() == Some(signal.as_raw()));
    match status.code() {
        Some(0) => Ok(String::new()),
        Some(REFUSED) => bail!("{}", String::from_utf8_lossy(&stdout)),
        Some(TIMED_OUT) => Ok(LATE.into()),
        code if has_crashed || code == Some(PANICKED) => {
            Ok(format!("a trial ended with {status}. {words:.300}"))
        }
        _ => bail!("{cannot_load}: its trial was ended with {status}"),
    }
}

impl Trial {
    /// Its reason for a refusal goes to standard output.
    pub fn run(self) -> ! {
        let size = self.file.metadata().map_or(0, |file| file.len());
        std::thread::spawn(move || {
            std::thread::sleep(PATIENCE * (1 + size / BYTES_PER_PATIENCE) as u32);
            std::process::exit(TIMED_OUT)
        });
        let Err(error) = self.try_all() else { std::process::exit(0) };
        _ = write!(std::io::stdout(), "{error:#}").and_then(|()| std::io::stdout().flush());
        std::process::exit(REFUSED)
    }

    /// Only crashes matter in the generation. Its errors reach a request as errors.
    fn try_all(&self) -> Result<()> {
        setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
        let mut options = ModelOptions::default();
        (options.exact, options.own_kernels) = (!self.inexact, !self.stock_kernels);
        (options.gpu_layers, options.mmap, options.parallel) = (self.gpu_layers, true, 1);
        // More threads would only wait for each other on a server that is busy.
        (options.longest_context, options.threads) = (64.try_into().ok(), 1.try_into().ok());
        let engine = Engine::load(&self.file, &options)?;
        let mut request = Request::new(engine.tokenizer().tokenize("A b.").unwrap_or_default(), 0);
        request.max_tokens = 1;
        _ = engine.generate(request).map(|mut generation| generation.blocking_next());
        Ok(())
    }
}
