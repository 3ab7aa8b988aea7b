//! The plugins inside the binary. They are ordinary ones, but their manifests come with them, so
//! that none is compiled just to be listed.

pub struct Bundled {
    pub name: &'static str,
    pub wasm: &'static [u8],
    /// What its `describe` returns, as JSON.
    pub manifest: &'static str,
    /// Whether an operator's own plugin may have the name too.
    pub shares_name: bool,
}

macro_rules! bundle {
    ($shares_name:literal: $($name:literal),*) => {
        &[$(Bundled {
            name: $name,
            wasm: include_bytes!(concat!("../../../../plugins/", $name, "/plugin.wasm")),
            manifest: include_str!(concat!("../../../../plugins/", $name, "/manifest.json")),
            shares_name: $shares_name,
        }),*]
    };
}

/// No file that is allowed on the command line may take these names. The list must not grow,
/// or an upgrade would stop a server whose operator had chosen the name first.
const PROTECTED: &[Bundled] = bundle![false:
    "adaptive-p", "ban-phrases", "dry", "dynamic-temperature", "grammar", "json", "min-tokens",
    "mirostat", "no-repeat-ngram", "prompt-lookup", "thinking-budget", "top-n-sigma", "typical",
    "watermark", "xtc"
];

const OTHERS: &[Bundled] = bundle![true:
    "beam-search", "best-of", "contrast", "dola", "draft-model", "epsilon-cutoff", "eta-cutoff",
    "favour-prompt", "guidance", "heal", "smc", "smoothing", "steer", "stop-loops", "tail-free",
    "tools", "top-a"
];

pub fn all() -> impl Iterator<Item = &'static Bundled> {
    PROTECTED.iter().chain(OTHERS)
}

pub fn find(name: &str) -> Option<&'static Bundled> {
    all().find(|bundled| bundled.name == name)
}

/// Whether it chooses among tokens by their probabilities, and so could leave a policy none.
pub fn is_cut(name: &str) -> bool {
    const CUTS: [&str; 13] = [
        "adaptive-p",
        "contrast",
        "dola",
        "dynamic-temperature",
        "epsilon-cutoff",
        "eta-cutoff",
        "mirostat",
        "smoothing",
        "tail-free",
        "top-a",
        "top-n-sigma",
        "typical",
        "xtc",
    ];
    CUTS.contains(&name)
}

pub const BUDGET: &str = "thinking-budget";
pub const TOOLS: &str = "tools";

/// What a plugin is for, where the server has a part in that. Only a protected name has one.
#[derive(PartialEq)]
pub enum Duty {
    Constraint,
    Ban,
    Budget,
    Other,
}

pub fn duty(name: &str) -> Duty {
    match name {
        "json" | "grammar" => Duty::Constraint,
        "ban-phrases" => Duty::Ban,
        BUDGET => Duty::Budget,
        _ => Duty::Other,
    }
}
