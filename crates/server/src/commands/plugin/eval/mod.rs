//! `logitbox plugin eval`: each prompt with and without the plugins, on the same seed.

mod measures;
mod report;

use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use measures::{Output, Pair};
use report::Report;

use crate::api::native::generate::GenerateRequest;
use crate::commands::flags::GenerateFlags;
use crate::commands::{in_runtime, read_text};
use crate::config::PluginEntry;
use crate::error::ApiError;
use crate::error::Code::{ContextOverflow, NoCandidates, PluginFailed};
use crate::service::{Caller, Settings, joined};
use crate::terminal::{Counter, print_json};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_arg("plugin", |plugin| plugin.required(true)))]
pub struct Eval {
    #[command(flatten)]
    pub flags: GenerateFlags,
    /// How many seeds to try on each prompt.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    samples: u32,
    /// One prompt on each line that isn't blank. `-` is standard input.
    #[arg(value_name = "PROMPTS.txt")]
    prompts: PathBuf,
}

impl Eval {
    pub fn run(self) -> Result<()> {
        in_runtime(self.evaluate())
    }

    async fn evaluate(self) -> Result<()> {
        let text = self.read_prompts()?;
        let lines = (1..).zip(text.split(['\n', '\r']));
        let prompts = Vec::from_iter(lines.filter(|(_, line)| !line.trim().is_empty()));

        let (caller, mut first) = self.flags.load(prompts[0].1.into())?;
        let plugins = first.plugins.clone().unwrap_or_default();
        let first_seed = first.seed.unwrap_or_else(Settings::random_seed);
        // So that no time includes a plugin's compiling, and a bad flag fails at once. A fault of
        // this one line is reported with the others.
        (first.max_tokens, first.forced) = (Some(1), None);
        match generate(&caller, first).await {
            Err(ApiError { code: ContextOverflow | PluginFailed | NoCandidates, .. }) => {}
            Err(ApiError { param: Some(field), .. })
                if field == "prompt" || field.starts_with("messages") => {}
            other => _ = other?,
        }

        let samples = self.samples as usize;
        let progress = Counter::new("pairs", prompts.len() * samples);
        let mut pairs = Vec::new();
        for (line, prompt) in prompts.iter().flat_map(|&own| std::iter::repeat_n(own, samples)) {
            let seed = first_seed.wrapping_add(pairs.len() as u64);
            let side = async |is_with| {
                let request = self.request(prompt, seed, &plugins, is_with);
                generate(&caller, request).await.map_err(|error| error.message)
            };
            let pair = Pair::new(line, prompt, seed, side(false).await, side(true).await);
            if let Some(cause) = pair.error.as_deref() {
                tracing::warn!(line, seed, cause, "a pair failed");
            }
            pairs.push(pair);
            progress.advance();
        }
        drop(progress);

        let report = Report::new(first_seed, pairs);
        if self.flags.model.json { print_json(&report) } else { report.print() }?;
        ensure!(report.failed == 0, "{} of the pairs failed", report.failed);
        Ok(())
    }

    fn read_prompts(&self) -> Result<String> {
        let (name, text) = match self.prompts.to_str() {
            Some("-") => ("standard input".into(), read_text(std::io::stdin())),
            _ => {
                let file = File::open(&self.prompts).map_err(Into::into);
                (self.prompts.display().to_string(), file.and_then(read_text))
            }
        };
        let text = text.with_context(|| format!("cannot read {name} as UTF-8 text"))?;
        ensure!(!text.trim().is_empty(), "{name} has no prompts");
        Ok(text)
    }

    fn request(
        &self,
        prompt: &str,
        seed: u64,
        plugins: &[PluginEntry],
        is_with: bool,
    ) -> GenerateRequest {
        let mut request = self.flags.request(prompt.into());
        // Without the cache, or the second of a pair would get its prompt for nothing.
        (request.seed, request.logprobs, request.cache) = (Some(seed), Some(0), Some(false));
        if is_with {
            request.plugins = Some(plugins.to_vec());
        } else if let Some(order) = &mut request.order {
            order.retain(|name| plugins.iter().all(|plugin| plugin.id.as_ref() != Some(name)));
        }
        request
    }
}

async fn generate(caller: &Caller, request: GenerateRequest) -> Result<Output, ApiError> {
    // Each has the whole of a request's time limit.
    let caller = Caller { arrived: Instant::now(), ..caller.clone() };
    let (job, _) = request.job(&caller)?;
    let sample = joined(job.run()?).await?.remove(0);
    Ok(Output::new(sample, caller.arrived.elapsed()))
}
