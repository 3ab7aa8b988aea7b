//! A schema passes if it is taken, each valid instance is accepted, and each invalid one rejected.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use flate2::read::MultiGzDecoder;
use llguidance::api::TopLevelGrammar;
use llguidance::{Matcher, ParserFactory};
use logitbox_engine::{Engine, Logits, StageError, Token, Verdict};
use logitbox_sandbox::{PreparedPlugin, Trial};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{generate, micros, peer, prepare, prepare_file};

#[derive(clap::Args)]
pub struct Options {
    /// Gzipped lines of {name, schema, tests: [{valid, data}]}.
    file: PathBuf,
    /// Also print each schema that the plugin doesn't pass.
    #[arg(long)]
    verbose: bool,
    /// Another build of `json`, to compare times with on the schemas that it passes.
    #[arg(long, value_name = "FILE.wasm")]
    baseline: Option<PathBuf>,
    /// Then let the model write this many of the schemas that the baseline refuses and `json` takes.
    #[arg(long, value_name = "N", requires = "baseline")]
    generate: Option<usize>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    schema: Value,
    #[serde(default)]
    tests: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    valid: bool,
    data: Value,
}

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Passed,
    Refused,
    RejectedValid,
    Failed,
    Trapped,
    AcceptedInvalid,
}

const OUTCOMES: [(Outcome, &str); 6] = [
    (Outcome::Passed, "Passed"),
    (Outcome::Refused, "Refused, with a reason"),
    (Outcome::RejectedValid, "A valid instance rejected"),
    (Outcome::Failed, "An error in mid-instance"),
    (Outcome::Trapped, "A trap or a limit"),
    (Outcome::AcceptedInvalid, "An invalid instance accepted"),
];

type Finding = (Outcome, String);

/// Takes a token, and says whether it stands: the mask allowed it, and it led to no rewind.
type Feed<'a> = Box<dyn FnMut(Token) -> Result<(bool, Duration), Finding> + 'a>;

#[derive(Default)]
struct Tally {
    outcomes: BTreeMap<Outcome, usize>,
    starts: Vec<Duration>,
    steps: Vec<Duration>,
}

pub fn run(options: &Options, engine: &Engine, chat: &logitbox_chat::Chat) -> Result<()> {
    let tokenizer = engine.tokenizer();
    let (plugin, factory) = (prepare("json", engine)?, peer::factory(tokenizer)?);
    let (zeros, end) =
        (vec![0.0; tokenizer.vocabulary().size()], tokenizer.vocabulary().end_tokens()[0]);
    let (mut ours, mut theirs) = (Tally::default(), Tally::default());
    let baseline = options.baseline.as_ref().map(|path| prepare_file(path, engine)).transpose()?;
    let (mut ours_alike, mut earlier, mut newly_taken) =
        (Tally::default(), Tally::default(), Vec::new());
    let (mut total, mut unspellable) = (0, 0);
    for line in BufReader::new(MultiGzDecoder::new(File::open(&options.file)?)).lines() {
        let case: Case = serde_json::from_str(&line?)?;
        let spelled = case.tests.iter().filter_map(|test| {
            let tokens = tokenizer.spell(&spaced(&test.data)).ok()?;
            Some((test.valid, [tokens, vec![end]].concat()))
        });
        let instances: Vec<_> = spelled.collect();
        (total, unspellable) = (total + 1, unspellable + case.tests.len() - instances.len());
        let mut own = Tally::default();
        let (outcome, why) =
            own.judge(&instances, engine, || sandboxed(&plugin, &case.schema, &zeros));
        ours.add(&own);
        if let Some(baseline) = &baseline {
            let mut other = Tally::default();
            match other.judge(&instances, engine, || sandboxed(baseline, &case.schema, &zeros)).0 {
                Outcome::Passed => {
                    ours_alike.add(&own);
                    earlier.add(&other);
                }
                Outcome::Refused if outcome != Outcome::Refused => {
                    newly_taken.push((case.name.clone(), case.schema.clone()))
                }
                _ => {}
            }
        }
        theirs.judge(&instances, engine, || native(&factory, &case.schema, end));
        if outcome > Outcome::Failed || (options.verbose && outcome != Outcome::Passed) {
            eprintln!("{}\t{outcome:?}\t{why:?}", case.name);
        }
    }

    println!("| Of {total} schemas | `json`, sandboxed | llguidance, native |\n|---|---|---|");
    for (outcome, words) in OUTCOMES {
        let [ours, theirs] =
            [&ours, &theirs].map(|side| side.outcomes.get(&outcome).copied().unwrap_or(0));
        let share = |count| 100.0 * count as f64 / f64::from(total);
        println!("| {words} | {ours} ({:.1}%) | {theirs} ({:.1}%) |", share(ours), share(theirs));
    }
    ours.print_times(&mut theirs);
    println!("\nInstances left out because the vocabulary can't spell them: {unspellable}");
    if baseline.is_some() {
        let passed = |side: &Tally| side.outcomes.get(&Outcome::Passed).copied().unwrap_or(0);
        println!("\n| Of those that the baseline passes | `json` | The baseline |\n|---|---|---|");
        println!("| Passed | {} | {} |", passed(&ours_alike), passed(&earlier));
        ours_alike.print_times(&mut earlier);
    }
    if let Some(count) = options.generate {
        generate::run(&newly_taken, count, &plugin, engine, chat)?;
    }
    ensure!(
        ours.outcomes.keys().all(|&outcome| outcome <= Outcome::Failed),
        "the plugin is unsound"
    );
    Ok(())
}

impl Tally {
    fn add(&mut self, other: &Self) {
        other
            .outcomes
            .iter()
            .for_each(|(&outcome, count)| *self.outcomes.entry(outcome).or_default() += count);
        self.starts.extend(&other.starts);
        self.steps.extend(&other.steps);
    }

    fn print_times(&mut self, other: &mut Self) {
        let row = |work, percentile, ours: &mut [Duration], theirs: &mut [Duration]| {
            let (ours, theirs) = (micros(ours, percentile), micros(theirs, percentile));
            println!("| {work} (µs) | {ours:.0}, {:.2}× | {theirs:.0} |", ours / theirs);
        };
        row("Median step", 50, &mut self.steps, &mut other.steps);
        row("99th percentile step", 99, &mut self.steps, &mut other.steps);
        row("Median start", 50, &mut self.starts, &mut other.starts);
        row("99th percentile start", 99, &mut self.starts, &mut other.starts);
    }

    /// Each instance gets a fresh start, as each request does.
    fn judge<'a>(
        &mut self,
        instances: &[(bool, Vec<Token>)],
        engine: &Engine,
        start: impl Fn() -> Result<Feed<'a>, Finding>,
    ) -> Finding {
        let began = Instant::now();
        let started = start().map(drop);
        self.starts.push(began.elapsed());
        let mut try_instance = |(valid, tokens): &(bool, Vec<Token>)| {
            let mut feed = start()?;
            for (index, &token) in tokens.iter().enumerate() {
                let (allowed, time) = feed(token)?;
                self.steps.push(time);
                if !allowed {
                    let near =
                        engine.tokenizer().detokenize(&tokens[index.saturating_sub(12)..=index]);
                    return if *valid {
                        Err((Outcome::RejectedValid, near.unwrap_or_default()))
                    } else {
                        Ok(())
                    };
                }
            }
            if *valid { Ok(()) } else { Err((Outcome::AcceptedInvalid, String::new())) }
        };
        let worst =
            started.err().or_else(|| instances.iter().filter_map(|i| try_instance(i).err()).max());
        let finding = worst.unwrap_or((Outcome::Passed, String::new()));
        *self.outcomes.entry(finding.0).or_default() += 1;
        finding
    }
}

/// A step's time is that of `step` and `accept`: the vector copied in, and the mask applied to it.
fn sandboxed<'a>(
    plugin: &PreparedPlugin,
    schema: &Value,
    zeros: &'a [f32],
) -> Result<Feed<'a>, Finding> {
    let finding = |error| match error {
        StageError::Refused(reason) => (Outcome::Refused, reason),
        // The sandbox's own reports have this form; the plugin's errors don't.
        StageError::Failed(cause)
            if cause.split_once(", ").is_some_and(|(_, rest)| rest.starts_with("it ")) =>
        {
            (Outcome::Trapped, cause)
        }
        StageError::Failed(cause) | StageError::NoRoom(cause) => (Outcome::Failed, cause),
    };
    let mut trial = Trial::start(plugin, &json!({"schema": schema}), &[0]).map_err(finding)?;
    Ok(Box::new(move |token| {
        let mut logits = Logits::new(zeros).expect("0 is a logit");
        let began = Instant::now();
        trial.step(&mut logits).map_err(finding)?;
        let stands = logits.values()[token as usize] == 0.0
            && match trial.accept(token) {
                // A value that is too long to hold ends the request if it doesn't fit.
                Err(StageError::Failed(cause)) if cause.contains("doesn't fit the schema") => false,
                verdict => !matches!(verdict.map_err(finding)?, Verdict::Rewind(_)),
            };
        Ok((stands, began.elapsed()))
    }))
}

/// A step's time is that of computing the mask and consuming the token.
fn native<'a>(factory: &ParserFactory, schema: &Value, end: Token) -> Result<Feed<'a>, Finding> {
    let parser = factory.create_parser(TopLevelGrammar::from_json_schema(schema.clone()));
    let mut matcher =
        Matcher::new(Ok(parser.map_err(|error| (Outcome::Refused, error.to_string()))?));
    let failed = |error: anyhow::Error| (Outcome::Failed, error.to_string());
    Ok(Box::new(move |token| {
        let began = Instant::now();
        let allowed = matcher.compute_mask_or_eos().map_err(failed)?.is_allowed(token);
        if allowed && token != end {
            matcher.consume_token(token).map_err(failed)?;
        }
        Ok((allowed, began.elapsed()))
    }))
}

/// One line with a space after each `:` and `,`, as MaskBench writes an instance.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spaced)).join(", ")),
        Value::Object(members) => {
            let members =
                members.iter().map(|(name, value)| format!("{}: {}", json!(name), spaced(value)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
        _ => value.to_string(),
    }
}
