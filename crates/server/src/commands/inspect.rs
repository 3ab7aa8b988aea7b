use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;
use console::style;

use super::flags::GenerateFlags;
use super::in_runtime;
use crate::api::native::inspect::{Rewind, Step, StepToken};
use crate::api::native::reply::GenerateResponse;
use crate::service::joined;
use crate::terminal::{Table, bar, percent, print_json, visible};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Inspect {
    /// How many candidates to show after each stage.
    #[arg(long, value_name = "N", default_value = "5")]
    limit: NonZeroUsize,
    /// Also show what plugins took back.
    #[arg(long)]
    rewinds: bool,
    /// In place of PROMPT and a model: inspect one step on these.
    #[arg(long, value_name = "X,Y,…", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["prompt", "plugin", "raw", "model", "system", "context", "rewinds"])]
    logits: Option<Vec<f32>>,
    #[command(flatten)]
    pub flags: GenerateFlags,
    #[arg(required_unless_present = "logits")]
    prompt: Option<String>,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let json = self.flags.model.json;
        let response = if let Some(logits) = self.logits {
            let mut request = self.flags.settings();
            request.limit = Some(self.limit.get());
            GenerateResponse::One(Box::new(request.inspect_given(&logits)?))
        } else {
            let (caller, mut request) = self.flags.load(self.prompt.unwrap_or_default())?;
            (request.limit, request.rewinds) = (Some(self.limit.get()), Some(self.rewinds));
            let (job, outputs) = request.inspecting_job(&caller)?;
            outputs.response(in_runtime(async { Ok(joined(job.run()?).await?) })?)
        };
        let (GenerateResponse::One(sample), false) = (&response, json) else {
            return print_json(&response);
        };
        let mut out = std::io::stdout().lock();
        for (number, step) in (1..).zip(sample.output.steps.iter().flatten()) {
            for Rewind { by, pos, steps, .. } in &step.taken_back {
                for (number, step) in (*pos..).zip(steps) {
                    let heading = format!("{}, and {by} took that back", heading(number, step));
                    writeln!(out, "{}\n{}", style(heading).yellow(), by_stage(step))?;
                }
            }
            writeln!(out, "{}\n{}", style(heading(number, step)).bold(), by_stage(step))?;
        }
        if !sample.output.text.is_empty() {
            writeln!(out, "text  {}", visible(sample.output.text.as_bytes()))?;
        }
        Ok(writeln!(out, "seed  {}", sample.totals.seed)?)
    }
}

fn heading(number: usize, step: &Step) -> String {
    match (step.forced, name(&step.chosen)) {
        (true, name) => format!("Step {number}: {name} was forced"),
        (false, name) => format!("Step {number}: the draw {:.3} chose {name}", step.draw),
    }
}

fn name(token: &StepToken) -> String {
    match token {
        StepToken::Spelled(token) => visible(&token.bytes),
        StepToken::Bare { id } => format!("#{id}"),
    }
}

fn by_stage(step: &Step) -> Table<9> {
    let mut table = Table::new([
        "stage",
        ">kept",
        ">entropy",
        "",
        ">id",
        "token",
        ">logit",
        ">probability",
        "",
    ]);
    for stage in &step.stages {
        let mut summary = [
            visible(stage.name.as_bytes()),
            stage.kept.to_string(),
            format!("{:.2}", stage.entropy),
        ];
        for candidate in &stage.candidates {
            let [stage, kept, entropy] = std::mem::take(&mut summary);
            let is_chosen = candidate.token.id() == step.chosen.id();
            table.push([
                stage,
                kept,
                entropy,
                if is_chosen { style("→").green().to_string() } else { String::new() },
                candidate.token.id().to_string(),
                name(&candidate.token),
                format!("{:.2}", candidate.logit),
                percent(candidate.probability),
                bar(candidate.probability),
            ]);
        }
    }
    table
}
