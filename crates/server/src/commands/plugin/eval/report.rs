//! The result of an evaluation, as JSON and as tables.

use std::io::Write;

use anyhow::Result;
use console::{style, truncate_str};
use serde::{Serialize, Serializer};

use super::measures::{Comparison, Output, Pair};
use crate::terminal::{Table, printable};

/// The rest are left to `--json`.
const SHOWN_PAIRS: usize = 20;
const QUOTE_WIDTH: usize = 36;

/// Characters that a quote has before the change.
const LEAD: usize = 10;

struct Measure {
    key: &'static str,
    label: &'static str,
    /// For the table.
    scale: f64,
    decimals: usize,
    of: fn(&Output) -> Option<f64>,
}

#[rustfmt::skip]
const MEASURES: [Measure; 7] = [
    Measure { key: "mean_logprob", label: "logprob of a token", scale: 1.0, decimals: 3, of: |own| own.mean_logprob },
    Measure { key: "repetition", label: "repetition (%)", scale: 100.0, decimals: 1, of: |own| Some(own.repetition) },
    Measure { key: "length", label: "length (tokens)", scale: 1.0, decimals: 1, of: |own| Some(own.tokens.len() as f64) },
    Measure { key: "rewound_tokens", label: "taken back (tokens)", scale: 1.0, decimals: 1, of: |own| Some(own.rewound_tokens as f64) },
    Measure { key: "passes", label: "passes", scale: 1.0, decimals: 1, of: |own| Some(own.passes as f64) },
    Measure { key: "side_tokens", label: "branches and companions (tokens)", scale: 1.0, decimals: 1, of: |own| Some(own.side_tokens as f64) },
    Measure { key: "ms", label: "time (ms)", scale: 1.0, decimals: 0, of: |own| Some(own.ms) },
];

#[derive(Serialize)]
pub struct Report {
    /// Of the first pair. The others count up from it.
    seed: u64,
    /// The pairs that have both outputs.
    compared: usize,
    changed: usize,
    pub failed: usize,
    #[serde(serialize_with = "by_key")]
    means: [Option<Comparison>; MEASURES.len()],
    pairs: Vec<Pair>,
}

fn by_key<S: Serializer>(means: &[Option<Comparison>], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(MEASURES.iter().map(|measure| measure.key).zip(means))
}

impl Report {
    pub fn new(seed: u64, pairs: Vec<Pair>) -> Self {
        let compared = pairs.iter().filter_map(Pair::outputs).count();
        Self {
            seed,
            compared,
            changed: pairs.iter().filter(|pair| pair.first_change.is_some()).count(),
            failed: pairs.len() - compared,
            means: MEASURES.map(|measure| Comparison::new(&pairs, measure.of)),
            pairs,
        }
    }

    pub fn print(&self) -> Result<()> {
        let (Self { seed, compared, changed, .. }, mut out) = (self, std::io::stdout().lock());
        let headline = style(format!("{changed} of {compared} outputs changed.")).bold();
        writeln!(out, "{headline} The seeds count up from {seed}.")?;
        if *changed > 0 {
            write!(out, "\n{}", self.changes())?;
        }
        if *changed > SHOWN_PAIRS {
            writeln!(out, "and {} more, which --json shows", changed - SHOWN_PAIRS)?;
        }
        if *compared > 0 {
            write!(out, "\n{}", self.table_of_means())?;
        }
        for Pair { line, seed, error, .. } in &self.pairs {
            if let Some(error) = error {
                let (failed, error) = (style("failed").red(), printable(error));
                writeln!(out, "{failed}  line {line}, seed {seed}: {error}")?;
            }
        }
        Ok(())
    }

    fn changes(&self) -> Table<5> {
        let mut table = Table::new([">line", ">seed", ">at token", "without", "with"]);
        let changed =
            self.pairs.iter().filter_map(|own| Some((own, own.first_change?, own.outputs()?)));
        for (pair, position, outputs) in changed.take(SHOWN_PAIRS) {
            let [one, other] = outputs.map(|output| output.text.chars());
            let shared = one.zip(other).take_while(|(a, b)| a == b).count();
            let [without, with] = outputs.map(|own| quote(&own.text, shared.saturating_sub(LEAD)));
            let (line, seed) = (pair.line.to_string(), pair.seed.to_string());
            table.push([line, seed, position.to_string(), without, with]);
        }
        table
    }

    fn table_of_means(&self) -> Table<5> {
        let mut table = Table::new(["mean", ">without", ">with", ">difference", ">standard error"]);
        for (&Measure { label, scale, decimals, .. }, means) in MEASURES.iter().zip(&self.means) {
            let Some(Comparison { without, with, difference, standard_error }) = *means else {
                continue;
            };
            let number = |value: f64| format!("{:.decimals$}", value * scale);
            let difference = format!("{:+.decimals$}", difference * scale);
            let error = standard_error.map(number).unwrap_or_default();
            table.push([label.into(), number(without), number(with), difference, error]);
        }
        table
    }
}

/// One short line of `text`, from this character on.
fn quote(text: &str, start: usize) -> String {
    let rest = printable(&String::from_iter(text.chars().skip(start)));
    let (lead, rest) =
        (if start > 0 { "…" } else { "" }, rest.replace('\n', "\\n").replace('\t', "\\t"));
    truncate_str(&format!("{lead}{rest}"), QUOTE_WIDTH, "…").into_owned()
}
