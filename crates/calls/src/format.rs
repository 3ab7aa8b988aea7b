//! The text that each family puts around a call's name and arguments. A family is told by its template.
//!
//! Where a field lists several spellings, the first is the template's own. `\0` stands for any letter or digit.

use Within::*;

pub struct Format {
    pub name: &'static str,
    /// What its templates hold, all of it.
    signs: &'static [&'static str],
    /// Up to the first name: what shows that a call has begun, the rest, and where that counts.
    pub(crate) openings: &'static [(&'static str, &'static str, Within)],
    pub(crate) after_name: &'static [&'static str],
    /// `None` is JSON.
    pub(crate) notation: Option<Notation<&'static str>>,
    /// From the arguments to the next call's name. Empty if a turn has one call.
    pub(crate) next: &'static [&'static str],
    /// From the last arguments to the end of the turn.
    pub(crate) end: &'static [&'static str],
    /// Its other tags, around results too. An answer shows none of them.
    pub(crate) other_tags: &'static [&'static str],
    /// Those that an answer may well hold for reasons of its own.
    common_tags: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Within {
    /// Before any other text, since an answer could hold the same.
    Start,
    Answer,
    /// The reasoning too, which the call then ends.
    Reply,
}

/// How arguments that aren't JSON are written.
#[derive(Clone)]
pub struct Notation<Text> {
    pub open: Text,
    pub comma: Text,
    pub close: Text,
    pub before_key: Text,
    pub after_key: Text,
    pub after_value: Text,
    pub strings: Strings<Text>,
}

#[derive(Clone)]
pub enum Strings<Text> {
    /// As in JSON.
    Escaped,
    /// As they are, between two of these. Inner objects then have bare keys too.
    Between(Text),
    /// As they are, if they are an argument itself. Only the schema tells one from another value.
    Bare,
    /// The same, but this follows their key in place of `after_key`.
    Announced(Text),
}

const JSON_OBJECT: Format = Format {
    name: "",
    signs: &[],
    openings: &[],
    after_name: &["\", \"arguments\": "],
    notation: None,
    next: &[],
    end: &[],
    other_tags: &[],
    common_tags: &[],
};

/// Qwen2.5, Qwen3, SmolLM3 and Hermes, and any model whose template has no format.
const HERMES: Format = Format {
    name: "hermes",
    signs: &["<tool_call>"],
    openings: &[("<tool_call>", "\n{\"name\": \"", Answer)],
    next: &["}\n</tool_call>\n<tool_call>\n{\"name\": \""],
    end: &["}\n</tool_call>"],
    other_tags: &["</tool_call>", "<tool_response>", "</tool_response>"],
    ..JSON_OBJECT
};

const QWEN_CODER: Format = Format {
    name: "qwen-coder",
    signs: &["<tool_call>", "<function=", "<parameter="],
    openings: &[
        ("<tool_call>", "\n<function=", Answer),
        ("<tool_call>\n<function=", "", Reply),
        // Qwen3-Coder often leaves the outer tag out.
        ("<function=", "", Answer),
    ],
    after_name: &[">\n"],
    notation: Some(Notation {
        open: "",
        comma: "",
        close: "</function>",
        before_key: "<parameter=",
        after_key: ">\n",
        after_value: "\n</parameter>\n",
        strings: Strings::Bare,
    }),
    next: &["\n</tool_call>\n<tool_call>\n<function="],
    end: &["\n</tool_call>"],
    other_tags: &["</tool_call>", "<tool_response>", "</tool_response>", "<parameter="],
    common_tags: &[],
};

const LLAMA_3: Format = Format {
    name: "llama3",
    signs: &["ipython", "\"parameters\": "],
    openings: &[
        ("{\"name\": \"", "", Start),
        ("{\"type\": \"function\", \"name\": \"", "", Start),
        ("<|python_tag|>", "{\"name\": \"", Answer),
    ],
    after_name: &["\", \"parameters\": "],
    end: &["}"],
    ..JSON_OBJECT
};

const MISTRAL: Format = Format {
    name: "mistral",
    signs: &["[TOOL_CALLS]", "[ARGS]"],
    openings: &[("[TOOL_CALLS]", "", Answer)],
    after_name: &["[ARGS]", "[CALL_ID]\0\0\0\0\0\0\0\0\0[ARGS]"],
    next: &["[TOOL_CALLS]"],
    end: &[""],
    ..JSON_OBJECT
};

const MISTRAL_NEMO: Format = Format {
    name: "mistral-nemo",
    signs: &["[TOOL_CALLS]"],
    openings: &[
        ("[TOOL_CALLS]", "[{\"name\": \"", Answer),
        ("[TOOL_CALLS]", " [{\"name\": \"", Answer),
    ],
    next: &["}, {\"name\": \"", ", \"id\": \"\0\0\0\0\0\0\0\0\0\"}, {\"name\": \""],
    end: &["}]", ", \"id\": \"\0\0\0\0\0\0\0\0\0\"}]"],
    ..JSON_OBJECT
};

/// gpt-oss, whose header names the tool before or after the channel.
const HARMONY: Format = Format {
    name: "harmony",
    signs: &["<|channel|>", "<|message|>"],
    openings: &[
        (" to=", "functions.", Start),
        ("<|channel|>commentary to=", "functions.", Reply),
        ("<|channel|>analysis to=", "functions.", Reply),
        ("<|start|>assistant to=", "functions.", Reply),
    ],
    after_name: &[
        "<|channel|>commentary json<|message|>",
        "<|channel|>commentary <|constrain|>json<|message|>",
        "<|channel|>commentary<|message|>",
        " <|constrain|>json<|message|>",
        "<|constrain|>json<|message|>",
        " json<|message|>",
        "<|message|>",
    ],
    end: &["<|call|>"],
    ..JSON_OBJECT
};

const GEMMA_4: Format = Format {
    name: "gemma4",
    signs: &["<|tool_call>", "<tool_call|>"],
    openings: &[("<|tool_call>", "call:", Answer)],
    after_name: &[""],
    notation: Some(Notation {
        open: "{",
        comma: ",",
        close: "}",
        before_key: "",
        after_key: ":",
        after_value: "",
        strings: Strings::Between("<|\"|>"),
    }),
    next: &["<tool_call|><|tool_call>call:"],
    end: &["<tool_call|>", "<tool_call|><|tool_response>"],
    other_tags: &["<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>"],
    common_tags: &[],
};

const GLM_PAIRS: Notation<&str> = Notation {
    open: "",
    comma: "",
    close: "</tool_call>",
    before_key: "<arg_key>",
    after_key: "</arg_key><arg_value>",
    after_value: "</arg_value>",
    strings: Strings::Bare,
};

const GLM: Format = Format {
    name: "glm",
    signs: &["<arg_key>"],
    openings: &[("<tool_call>", "", Answer)],
    after_name: &[""],
    notation: Some(GLM_PAIRS),
    next: &["<tool_call>"],
    end: &["", "<|observation|>"],
    other_tags: &[
        "</tool_call>",
        "<tool_response>",
        "</tool_response>",
        "<arg_key>",
        "</arg_key>",
        "<arg_value>",
        "</arg_value>",
    ],
    common_tags: &[],
};

/// GLM 4.5 and 4.6 put each part on a line.
const GLM_LINES: Format = Format {
    name: "glm-lines",
    signs: &["</arg_key>\n<arg_value>"],
    after_name: &["\n"],
    notation: Some(Notation {
        after_key: "</arg_key>\n<arg_value>",
        after_value: "</arg_value>\n",
        ..GLM_PAIRS
    }),
    next: &["\n<tool_call>"],
    ..GLM
};

/// DeepSeek V3.2.
const DSML: Format = Format {
    name: "dsml",
    signs: &["｜DSML｜", "function_calls"],
    openings: &[("<｜DSML｜", "function_calls>\n<｜DSML｜invoke name=\"", Answer)],
    after_name: &["\">\n"],
    notation: Some(Notation {
        open: "",
        comma: "",
        close: "</｜DSML｜invoke>",
        before_key: "<｜DSML｜parameter name=\"",
        after_key: "\" string=\"false\">",
        after_value: "</｜DSML｜parameter>\n",
        strings: Strings::Announced("\" string=\"true\">"),
    }),
    next: &["\n<｜DSML｜invoke name=\""],
    end: &["\n</｜DSML｜function_calls>"],
    other_tags: &[
        "</｜DSML｜parameter>",
        "</｜DSML｜invoke>",
        "</｜DSML｜function_calls>",
        "<function_results>",
        "</function_results>",
    ],
    common_tags: &["</result>"],
};

const DEEPSEEK_R1: Format = Format {
    name: "deepseek-r1",
    signs: &["<｜tool▁sep｜>", "```json"],
    openings: &[("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>", Answer)],
    after_name: &["\n```json\n"],
    next: &["\n```<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>"],
    end: &["\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"],
    other_tags: &[
        "<｜tool▁call▁begin｜>",
        "<｜tool▁sep｜>",
        "<｜tool▁call▁end｜>",
        "<｜tool▁calls▁end｜>",
        "<｜tool▁outputs▁begin｜>",
        "<｜tool▁output▁begin｜>",
        "<｜tool▁output▁end｜>",
        "<｜tool▁outputs▁end｜>",
    ],
    ..JSON_OBJECT
};

const LFM2: Format = Format {
    name: "lfm2",
    signs: &["List of tools: "],
    openings: &[("<|tool_call_start|>", "[", Answer)],
    after_name: &[""],
    notation: Some(Notation {
        open: "(",
        comma: ", ",
        close: ")",
        before_key: "",
        after_key: "=",
        after_value: "",
        strings: Strings::Escaped,
    }),
    next: &[", "],
    end: &["]<|tool_call_end|>"],
    other_tags: &["<|tool_call_end|>"],
    common_tags: &[],
};

/// Granite 3.
const GRANITE: Format = Format {
    name: "granite",
    signs: &["<|tool_call|>"],
    openings: &[("<|tool_call|>", "[{\"name\": \"", Answer)],
    next: &["}, {\"name\": \""],
    end: &["}]"],
    ..JSON_OBJECT
};

const APRIEL: Format = Format {
    name: "apriel",
    signs: &["<tool_calls>["],
    openings: &[("<tool_calls>", "[{\"name\": \"", Answer)],
    end: &["}]</tool_calls>", "}]</tool_calls>\n"],
    other_tags: &["</tool_calls>"],
    ..GRANITE
};

/// One whose signs include another's comes before it.
static ALL: [Format; 14] = [
    HARMONY,
    GEMMA_4,
    DSML,
    DEEPSEEK_R1,
    GLM_LINES,
    GLM,
    QWEN_CODER,
    APRIEL,
    GRANITE,
    MISTRAL,
    MISTRAL_NEMO,
    LFM2,
    LLAMA_3,
    HERMES,
];

impl Format {
    pub const DEFAULT: &'static Self = &HERMES;

    pub fn of(template: &str) -> Option<&'static Self> {
        let template = template.replace("\r\n", "\n");
        ALL.iter().find(|format| format.signs.iter().all(|sign| template.contains(sign)))
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        ALL.iter().find(|format| format.name == name).ok_or_else(|| {
            let names = Vec::from_iter(ALL.iter().map(|format| format.name)).join(", ");
            format!("the format {name:.60} is not one of {names}")
        })
    }

    pub fn has_parallel_calls(&self) -> bool {
        !self.next.is_empty()
    }

    /// What a call usually begins with.
    pub fn trigger(&self) -> &'static str {
        self.openings[0].0
    }

    /// Those that begin or end a call or a result.
    pub fn tags(&self) -> impl Iterator<Item = &'static str> {
        let marked = self.openings.iter().filter(|(.., within)| *within == Answer);
        marked
            .map(|&(trigger, ..)| trigger)
            .chain(self.other_tags.iter().chain(self.common_tags).copied())
    }
}

impl<Text> Notation<Text> {
    pub(crate) fn map<Other>(&self, change: impl Fn(&Text) -> Other) -> Notation<Other> {
        Notation {
            open: change(&self.open),
            comma: change(&self.comma),
            close: change(&self.close),
            before_key: change(&self.before_key),
            after_key: change(&self.after_key),
            after_value: change(&self.after_value),
            strings: match &self.strings {
                Strings::Escaped => Strings::Escaped,
                Strings::Between(quote) => Strings::Between(change(quote)),
                Strings::Bare => Strings::Bare,
                Strings::Announced(sign) => Strings::Announced(change(sign)),
            },
        }
    }
}
