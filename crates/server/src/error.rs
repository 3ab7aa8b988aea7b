//! Every way that a request can fail, as a client sees it.

use axum::http::StatusCode;
use logitbox_engine::{Argument, Error as EngineError};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    InvalidParams,
    ContextOverflow,
    Unauthorized,
    PluginNotAllowed,
    InsideNotAllowed,
    UnloadNotAllowed,
    OriginNotAllowed,
    UnknownModel,
    UnknownPlugin,
    UnknownRoute,
    MethodNotAllowed,
    TimedOut,
    TooLarge,
    Busy,
    PluginFailed,
    NoCandidates,
    ModelUnavailable,
    ShuttingDown,
    Internal,
}

impl Code {
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest | Self::InvalidParams | Self::ContextOverflow => {
                StatusCode::BAD_REQUEST
            }
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::PluginNotAllowed
            | Self::InsideNotAllowed
            | Self::UnloadNotAllowed
            | Self::OriginNotAllowed => StatusCode::FORBIDDEN,
            Self::UnknownModel | Self::UnknownPlugin | Self::UnknownRoute => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TimedOut => StatusCode::REQUEST_TIMEOUT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            // Not a 5xx, which clients would retry.
            Self::PluginFailed | Self::NoCandidates => StatusCode::UNPROCESSABLE_ENTITY,
            Self::ModelUnavailable | Self::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ApiError {
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<String>,
    /// For an overflow: the request's tokens, and the window's.
    #[serde(skip)]
    pub lengths: Option<(usize, usize)>,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    pub error: ApiError,
}

impl ApiError {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), plugin: None, param: None, lengths: None }
    }

    /// A field of the request is at fault.
    pub fn invalid(param: &str, message: impl std::fmt::Display) -> Self {
        Self::new(Code::InvalidRequest, format!("{param}: {message}")).with_param(param)
    }

    /// Where the engine refused an argument, the client knows that one as `field`.
    pub fn blaming(field: &str, error: EngineError) -> Self {
        match error {
            EngineError::Invalid { reason, .. } => Self::invalid(field, reason),
            other => other.into(),
        }
    }

    /// Names the part of the request that is at fault, unless the error does so already.
    pub fn about(self, param: &str) -> Self {
        match self.param {
            Some(_) => self,
            None => {
                Self { message: format!("{param}: {}", self.message), ..self }.with_param(param)
            }
        }
    }

    pub fn with_plugin(mut self, plugin: &str) -> Self {
        self.plugin = Some(plugin.to_owned());
        self
    }

    pub fn with_param(mut self, param: &str) -> Self {
        self.param = Some(param.to_owned());
        self
    }
}

/// The start of a client's text, for a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", format!("{text:.200}"))
}

/// As the native API has it.
pub fn usual_field(argument: Argument) -> &'static str {
    match argument {
        Argument::Model => "model",
        Argument::Prompt => "prompt",
        Argument::Samples => "n",
        Argument::Stages => "plugins",
        Argument::Order => "order",
        Argument::Stop => "stop",
        Argument::Logprobs => "logprobs",
        Argument::Forced => "forced",
        Argument::Rewinds => "rewinds",
        Argument::Biases => "logit_bias",
        Argument::RepeatPenalty | Argument::RepeatSlope => "repeat_penalty",
        Argument::FrequencyPenalty => "frequency_penalty",
        Argument::PresencePenalty => "presence_penalty",
        Argument::Temperature => "temperature",
        Argument::TopP => "top_p",
        Argument::MinP => "min_p",
        Argument::Logits => "logits",
        Argument::Continuations => "continuations",
        Argument::Alternatives => "top_n",
        Argument::Layer => "layer",
        Argument::Layers => "layers",
    }
}

impl From<EngineError> for ApiError {
    fn from(error: EngineError) -> Self {
        let with_code = |code| Self::new(code, error.to_string());
        match &error {
            EngineError::Invalid { argument, reason } => {
                Self::invalid(usual_field(*argument), reason)
            }
            EngineError::InvalidParams { stage, .. } => {
                with_code(Code::InvalidParams).with_plugin(stage)
            }
            &(EngineError::ContextOverflow { prompt, window }
            | EngineError::ContextFarExceeded { counted: prompt, window }) => {
                Self { lengths: Some((prompt, window)), ..with_code(Code::ContextOverflow) }
            }
            EngineError::Busy | EngineError::Cancelled => with_code(Code::Busy),
            EngineError::NoRoom { stage, .. } => with_code(Code::Busy).with_plugin(stage),
            EngineError::StageFailed { stage, .. } => {
                with_code(Code::PluginFailed).with_plugin(stage)
            }
            EngineError::NoCandidates { stage, .. } => {
                with_code(Code::NoCandidates).with_plugin(stage)
            }
            _ => with_code(Code::Internal),
        }
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}
