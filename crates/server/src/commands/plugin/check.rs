use std::io::Write;

use anyhow::{Result, ensure};
use console::style;
use logitbox_sandbox::{Manifest, Rule, check_contract};

use super::{Loaded, Subject, vocabulary_size};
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
pub struct Check {
    /// Tokens in the made-up vocabulary. The default fills no whole vector or mask word.
    #[arg(long, value_name = "N", default_value_t = 1003, value_parser = vocabulary_size())]
    vocabulary: u32,
    /// How many made-up generations try each rule.
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u64).range(1..))]
    generations: u64,
    #[command(flatten)]
    subject: Subject,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let Loaded { plugin, prepared, params } = self.subject.load(self.vocabulary)?;
        let (mut out, manifest) = (std::io::stdout().lock(), plugin.manifest());
        let (name, version) = (&manifest.name, printable(&manifest.version));
        writeln!(
            out,
            "{}  {name} {version} loads, and its manifest is valid",
            style("ok    ").green()
        )?;
        if !plugin.powers().is_empty() {
            let powers = Vec::from_iter(plugin.powers().iter().map(|power| power.name()));
            let powers = powers.join(", ");
            writeln!(out, "{}  it can ask for these powers: {powers}", style("note  ").cyan())?;
        }
        for advice in advice(manifest) {
            writeln!(out, "{}  {advice}", style("advice").yellow())?;
        }
        let mut kept = true;
        for &rule in Rule::of(&prepared) {
            let words = words(rule);
            match check_contract(&prepared, &params, rule, self.generations) {
                Ok(steps) => writeln!(out, "{}  {words} ({steps} steps)", style("ok    ").green())?,
                Err(breach) => {
                    let breach = printable(&breach.to_string());
                    writeln!(out, "{}  {words}\n        {breach}", style("BROKEN").red())?;
                    kept = false;
                    // The other rules would only repeat it.
                    if matches!(rule, Rule::Steps | Rule::Commits) {
                        break;
                    }
                }
            }
        }
        ensure!(kept, "the plugin breaks the contract");
        Ok(())
    }
}

fn advice(manifest: &Manifest) -> impl Iterator<Item = &str> {
    let is_open = manifest.params_schema["additionalProperties"] != false;
    let faults = [
        (manifest.description.is_empty(), "it has no description for clients to read"),
        (is_open, "its schema takes unknown params, so a misspelt one is silently ignored"),
    ];
    faults.into_iter().filter_map(|(applies, advice)| applies.then_some(advice))
}
