//! The plugins inside the binary. They are ordinary ones, loaded as any file is.

macro_rules! bundle {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../../plugins/", $name, "/plugin.wasm")))),*]
    };
}

pub const PLUGINS: &[(&str, &[u8])] = bundle![
    "adaptive-p",
    "ban-phrases",
    "dry",
    "dynamic-temperature",
    "grammar",
    "json",
    "min-tokens",
    "mirostat",
    "no-repeat-ngram",
    "prompt-lookup",
    "thinking-budget",
    "top-n-sigma",
    "typical",
    "watermark",
    "xtc"
];

pub fn find(name: &str) -> Option<&'static [u8]> {
    let found = PLUGINS.iter().find(|(bundled, _)| *bundled == name);
    found.map(|(_, wasm)| *wasm)
}
