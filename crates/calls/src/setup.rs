//! What one request asks of its calls, and the same in one model's letters.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::format::{Format, Notation, Within};
use crate::letter::{Letter, Letters};

/// Its JSON is the params of the plugin `tools`.
#[derive(Debug, Clone, Serialize)]
pub struct Setup {
    pub tools: Vec<Tool>,
    pub format: String,
    pub choice: Choice,
    pub parallel: bool,
    pub reasoning: Option<Reasoning>,
    pub json_answer: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    /// The JSON Schema of its arguments. Absent: it has none.
    #[serde(default = "no_parameters")]
    pub parameters: Value,
    /// Whether it is an error if a part of the schema can't be enforced.
    #[serde(default)]
    pub strict: bool,
}

fn no_parameters() -> Value {
    json!({})
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    #[default]
    Auto,
    None,
    Required,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
#[serde(deny_unknown_fields)]
pub struct Reasoning {
    pub open: String,
    pub close: String,
    /// Whether the prompt has opened it.
    #[serde(default)]
    pub is_open: bool,
}

/// Every format puts a name between marks of its own, with no escapes.
pub fn check_name(name: &str) -> Result<(), String> {
    const MARKS: &str = "\"\\<>()[]{}";
    let is_bad = |character: char| character.is_control() || MARKS.contains(character);
    if name.is_empty() || name.len() > 256 || name.trim() != name || name.contains(is_bad) {
        let name = format!("{name:.100}");
        return Err(format!(
            "the name {name:?} must have 1 to 256 bytes, no space at an end, and none of {MARKS}"
        ));
    }
    Ok(())
}

/// A setup, spelled for one vocabulary.
pub struct Language {
    pub setup: Setup,
    pub names: Vec<Letters>,
    pub after_name: Vec<Letters>,
    pub notation: Option<Notation<Letters>>,
    pub next: Vec<Letters>,
    pub end: Vec<Letters>,
    /// Each is the start of a call, after which there is no way back to text.
    pub(crate) triggers: Vec<(Letters, Within)>,
    pub(crate) openings: Vec<Letters>,
    pub(crate) other_tags: Vec<Letters>,
    /// Empty for a model that doesn't reason.
    pub(crate) open_reasoning: Letters,
    pub(crate) close_reasoning: Letters,
}

impl Language {
    /// `control` gives the control or end token that has a spelling.
    pub fn new(setup: Setup, control: &dyn Fn(&str) -> Option<u32>) -> Result<Arc<Self>, String> {
        let format = Format::named(&setup.format)?;
        let mut seen = std::collections::HashSet::new();
        for Tool { name, .. } in &setup.tools {
            check_name(name)?;
            if !seen.insert(name) {
                return Err(format!("two tools have the name {name:?}"));
            }
        }
        if setup.tools.is_empty() && setup.choice != Choice::None {
            return Err("there is no tool to call".into());
        }
        let spell = |text: &str| Letter::spell(text, control);
        let spell_all = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| spell(text)));
        let mut triggers = Vec::new();
        for &(trigger, rest, within) in format.openings {
            // No call follows such an answer, so it is free to quote any tag.
            let within =
                if setup.json_answer && within == Within::Answer { Within::Start } else { within };
            // Such an answer could begin like a call that has no marker, so more must match.
            if setup.json_answer && setup.choice != Choice::Required && trigger.starts_with('{') {
                let head = |tool: &Tool| [trigger, rest, &tool.name, "\""].concat();
                triggers.extend(setup.tools.iter().map(|tool| (spell(&head(tool)), within)));
            } else {
                triggers.push((spell(trigger), within));
            }
        }
        let opening = |&(trigger, rest, _): &(&str, &str, _)| spell(&[trigger, rest].concat());
        let tags = setup.reasoning.as_ref().map_or(["", ""], |tags| [&tags.open, &tags.close]);
        let [open_reasoning, close_reasoning] = tags.map(spell);
        Ok(Arc::new(Self {
            names: setup.tools.iter().map(|tool| Letter::of_bytes(tool.name.as_bytes())).collect(),
            after_name: spell_all(format.after_name),
            notation: format.notation.as_ref().map(|notation| notation.map(|text| spell(text))),
            next: spell_all(if setup.parallel { format.next } else { &[] }),
            end: spell_all(format.end),
            triggers,
            openings: format.openings.iter().map(opening).collect(),
            other_tags: spell_all(if setup.json_answer { &[] } else { format.other_tags }),
            open_reasoning,
            close_reasoning,
            setup,
        }))
    }
}
