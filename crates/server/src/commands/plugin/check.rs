use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, bail};
use console::style;
use logitbox_engine::{Event, Piece, Request, Summary};
use logitbox_sandbox::{Contract, Manifest, Power, RealModel, Rule};

use super::{Loaded, Subject, vocabulary_size};
use crate::api::native::generate::GenerateRequest;
use crate::catalog::Catalog;
use crate::commands::flags::{LoadFlags, prompt_fields};
use crate::service::{Caller, Lease};
use crate::terminal::printable;

fn words(rule: Rule) -> &'static str {
    match rule {
        Rule::Steps => "every call succeeds, with a valid edit or verdict",
        Rule::Drafts => "a draft changes nothing",
        Rule::Rewinds => "a rewind leaves no trace",
        Rule::Commits => "it commits a branch within its limits, and the same one each time",
        Rule::Yields => "it does so beside a plugin that bans, holds and rewinds",
    }
}

#[derive(clap::Args)]
#[command(mut_group("LoadFlags", |flags| flags.requires("prompt")))]
pub struct Check {
    /// Try it on what a model writes for this text, and not on made-up logits. It can be repeated.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Vec<String>,
    /// Continue each prompt as it is, and don't send it as a chat message.
    #[arg(long, requires = "prompt")]
    raw: bool,
    /// The most that the model writes in one generation.
    #[arg(long, value_name = "N", default_value_t = 48, requires = "prompt")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1024))]
    max_tokens: u32,
    #[command(flatten)]
    source: LoadFlags,
    /// Tokens in the made-up vocabulary. The default fills no whole vector or mask word.
    #[arg(long, value_name = "N", default_value_t = 1003, value_parser = vocabulary_size())]
    #[arg(conflicts_with = "prompt")]
    vocabulary: u32,
    /// How many generations try each rule [default: 8 made-up ones, or 3 for each prompt].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    generations: Option<u64>,
    #[command(flatten)]
    subject: Subject,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let loaded = self.subject.load()?;
        if self.prompt.is_empty() {
            let (plugin, params) = loaded.prepare_without_model(self.vocabulary)?;
            let contract = Contract::made_up(&plugin, &params, self.generations.unwrap_or(8));
            let remedy = "Add --model and a --prompt that sets it off";
            return report(&loaded, &[contract], Rule::of(&plugin), remedy);
        }
        let has_companions = loaded.plugin.powers().contains(&Power::Companions);
        let caller = self.source.load_beside(has_companions, Catalog::load([])?)?;
        let model = caller.model(None)?;
        let (plugin, params) =
            loaded.prepare(model.engine().tokenizer(), model.engine().shape())?;
        let mut contracts = Vec::new();
        for text in self.prompt {
            let (prompt, messages) = prompt_fields(text, !self.raw);
            let (mut job, _) =
                GenerateRequest { prompt, messages, ..Default::default() }.job(&caller)?;
            let real = RealModel {
                prompt: job.prompts.remove(0).tokens,
                max_tokens: self.max_tokens as usize,
                generate: Box::new(|request| {
                    generate(&caller, &model, request).map_err(|e| e.to_string())
                }),
            };
            contracts.push(Contract::real(&plugin, &params, self.generations.unwrap_or(3), real));
        }
        report(&loaded, &contracts, Rule::of(&plugin), "Try a --prompt that sets it off")
    }
}

/// Its stages get all that they ask for, as in `logitbox run`.
fn generate(caller: &Caller, model: &Lease, request: Request) -> Result<(Piece, Summary)> {
    let mut siblings = model.engine().admit(None, 1)?;
    let started = siblings.start(request)?;
    let mut others = BTreeMap::new();
    for name in started.needs().iter().flat_map(|(_, needs)| needs.models()) {
        others.insert(name.to_owned(), caller.model(Some(name))?);
    }
    siblings.add(started, |name| others.get(name).map(|other| other.engine()))?;
    let (mut generation, mut whole) = (siblings.queue()?.remove(0), Piece::default());
    loop {
        match generation.blocking_next() {
            Event::Piece(piece) => whole.append(piece),
            Event::Finished(summary) => return Ok((whole, summary)),
            Event::Failed(error) => return Err(error.into()),
        }
    }
}

/// `remedy` is for a plugin that never acted.
fn report(loaded: &Loaded, contracts: &[Contract], rules: &[Rule], remedy: &str) -> Result<()> {
    let (mut out, manifest) = (std::io::stdout().lock(), loaded.plugin.manifest());
    let (name, version) = (&manifest.name, printable(&manifest.version));
    let (ok, note) = (style("ok    ").green(), style("note  ").cyan());
    writeln!(out, "{ok}  {name} {version} loads, and its manifest is valid")?;
    if !loaded.plugin.powers().is_empty() {
        let powers = super::listed(loaded.plugin.powers());
        writeln!(out, "{note}  it can ask for these powers: {powers}")?;
    }
    for advice in advice(manifest) {
        writeln!(out, "{}  {advice}", style("advice").yellow())?;
    }
    let mut has_acted = false;
    for &rule in rules {
        let words = words(rule);
        let tried = (1..).zip(contracts).try_fold(0, |steps, (number, contract)| {
            let tried = contract.check(rule).map_err(|breach| match contracts.len() {
                1 => breach.to_string(),
                _ => format!("for prompt {number}, {breach}"),
            })?;
            has_acted |= tried.has_acted;
            Ok::<_, String>(steps + tried.steps)
        });
        match tried {
            Ok(steps) => writeln!(out, "{ok}  {words} ({steps} steps)")?,
            Err(breach) => {
                let (broken, breach) = (style("BROKEN").red(), printable(&breach));
                writeln!(out, "{broken}  {words}\n        {breach}")?;
                // The later rules make the same calls, and would only repeat it.
                bail!("the plugin breaks the contract");
            }
        }
    }
    if !has_acted {
        let idle = style("idle  ").yellow();
        writeln!(
            out,
            "{idle}  it never acted in these generations, so they prove little. {remedy}"
        )?;
    }
    Ok(())
}

fn advice(manifest: &Manifest) -> impl Iterator<Item = &str> {
    let is_open = manifest.params_schema["additionalProperties"] != false;
    let faults = [
        (manifest.description.is_empty(), "it has no description for clients to read"),
        (is_open, "its schema takes unknown params, so a misspelt one is silently ignored"),
    ];
    faults.into_iter().filter_map(|(applies, advice)| applies.then_some(advice))
}
