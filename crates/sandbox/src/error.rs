/// Why a plugin was refused when it was loaded or prepared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    #[error("its SHA-256 is {found}, which doesn't match the pin {pinned}")]
    PinMismatch { found: String, pinned: String },
    #[error("it is larger than the limit of {} MB", crate::MAX_PLUGIN_BYTES >> 20)]
    TooLarge,
    #[error("it is not valid WebAssembly: {0}")]
    NotWasm(String),
    #[error(
        "it imports `{0}`, and a plugin gets only `logitbox:plugin/host@1.0.0` and the interfaces of model.wit"
    )]
    ForbiddenImport(String),
    #[error("it is built for interface version {0}, and this server runs {served}", served = crate::format::VERSION)]
    OtherVersion(String),
    #[error("it doesn't implement the plugin interface: {0}")]
    NotAPlugin(String),
    #[error("its manifest is invalid: {0}")]
    BadManifest(String),
    #[error("{0}")]
    Failed(String),
    #[error("its memory can't be snapshotted: {0}")]
    NoSnapshot(String),
    #[error("the sandbox can't start: {0}")]
    Runtime(String),
}

/// Params that don't fit a plugin's schema.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ParamsError {
    /// The param at fault, as a path such as `phrases/0`, unless the whole object is.
    pub param: Option<String>,
    pub message: String,
}

impl From<ParamsError> for logitbox_engine::StageError {
    fn from(error: ParamsError) -> Self {
        Self::Refused(error.message)
    }
}

/// Bounds text that a plugin or a client wrote, and shows where it was cut.
pub(crate) fn abridge(mut text: String) -> String {
    const MOST: usize = 2000;
    if text.len() > MOST {
        text.truncate(text.floor_char_boundary(MOST));
        text.push_str(" […]");
    }
    text
}
