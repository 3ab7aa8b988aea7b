//! A chat template is a program from a model's file, and one of its steps can take any time or memory.
//! So it runs in a child process, which the system ends at a limit. They talk in lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::Result;
use logitbox_chat::{CompiledTemplate, compile_here};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde_json::Value;

use crate::vetting::own_program;

/// Renders of one template at once, so that a long conversation doesn't hold up the others.
const WORKERS: usize = 4;

/// Each render gets these, and more in proportion to what it is given.
const SECONDS: usize = 2;
const MEMORY_BYTES: usize = 256 << 20;
const TEXT_BYTES: usize = 1 << 20;

type Reply = Result<String, String>;

struct Isolated {
    source: Value,
    /// Only the first stays between renders.
    workers: [Mutex<Option<Worker>>; WORKERS],
}

struct Worker {
    process: Child,
    replies: BufReader<ChildStdout>,
}

pub fn compile_apart(source: &str) -> Result<Box<dyn CompiledTemplate>, String> {
    let template = Isolated { source: source.into(), workers: Default::default() };
    *template.workers[0].lock() = Some(Worker::start(&template.source)?);
    Ok(Box::new(template))
}

impl CompiledTemplate for Isolated {
    fn render(&self, variables: &Value) -> Reply {
        let (index, mut place) = loop {
            let mut places = self.workers.iter().enumerate();
            match places.find_map(|(index, place)| Some((index, place.try_lock()?))) {
                Some(free) => break free,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        let alive = place.take().and_then(|mut worker| {
            worker.process.try_wait().is_ok_and(|status| status.is_none()).then_some(worker)
        });
        let mut worker = alive.map_or_else(|| Worker::start(&self.source), Ok)?;
        let reply = worker.ask(variables);
        *place = (index == 0).then_some(worker);
        reply
    }
}

impl Worker {
    fn start(source: &Value) -> Result<Self, String> {
        let spawn = || {
            let mut command = Command::new(own_program()?);
            // In a group of its own, it doesn't get the terminal's Ctrl-C.
            command.arg("render-template").process_group(0).stderr(Stdio::null());
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
        };
        let mut process =
            spawn().map_err(|error| format!("it got no process to run in: {error}"))?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut worker = Self { process, replies };
        worker.ask(source).map(|_| worker)
    }

    fn ask(&mut self, question: &Value) -> Reply {
        let mut exchange = || {
            let mut line = serde_json::to_string(question)? + "\n";
            self.process.stdin.as_mut().expect("it is piped").write_all(line.as_bytes())?;
            line.clear();
            self.replies.read_line(&mut line)?;
            io::Result::Ok(serde_json::from_str(&line)?)
        };
        exchange().unwrap_or_else(|_| {
            let signal = self.process.wait().ok().and_then(|status| status.signal());
            Err(match signal.and_then(Signal::from_named_raw) {
                Some(Signal::XCPU) => "it ran past its limit of time".into(),
                Some(Signal::ABORT) => "it ran past its limit of memory".into(),
                _ => "its process ended".into(),
            })
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// The child. Its first line of input is the source, and each later one has a render's variables.
pub fn serve_renders() -> Result<()> {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let mut template: Option<Box<dyn CompiledTemplate>> = None;
    for line in io::stdin().lines() {
        let line = line?;
        limit(Resource::Data, MEMORY_BYTES + 64 * line.len())?;
        let question: Value = serde_json::from_str(&line)?;
        // Some templates look ahead from every message.
        let pairs = question["messages"].as_array().map_or(0, Vec::len).pow(2);
        let used = clock_gettime(ClockId::ProcessCPUTime).tv_sec as usize + 1;
        limit(Resource::Cpu, used + SECONDS + line.len() / 200_000 + pairs / 1_000_000)?;
        let mut reply: Reply = match &template {
            Some(template) => template.render(&question),
            None => compile_here(question.as_str().unwrap_or_default()).map(|compiled| {
                template = Some(compiled);
                String::new()
            }),
        };
        let (Ok(text) | Err(text)) = &reply;
        if text.len() > TEXT_BYTES + 16 * line.len() {
            reply = Err("it wrote far more than it was given".into());
        }
        limit(Resource::Data, usize::MAX)?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&reply)?)?;
    }
    Ok(())
}

fn limit(resource: Resource, wanted: usize) -> io::Result<()> {
    let maximum = getrlimit(resource).maximum;
    let current = maximum.into_iter().chain([wanted as u64]).min();
    Ok(setrlimit(resource, Rlimit { current, maximum })?)
}
